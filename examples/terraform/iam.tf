resource "google_service_account" "worker" {
  account_id = var.name
}

resource "google_project_iam_member" "worker" {
  for_each = toset(concat(["dataflow.worker"], upper(var.write_method) == "FILE_LOADS" ? ["bigquery.jobUser"] : []))

  project = var.project
  role    = "roles/${each.key}"
  member  = google_service_account.worker.member
}

resource "google_artifact_registry_repository_iam_member" "worker" {
  location   = var.region
  repository = var.repository
  role       = "roles/artifactregistry.reader"
  member     = google_service_account.worker.member
}

resource "google_pubsub_subscription_iam_member" "worker" {
  for_each = toset(["pubsub.subscriber", "pubsub.viewer"])

  subscription = google_pubsub_subscription.input.name
  role         = "roles/${each.key}"
  member       = google_service_account.worker.member
}

resource "google_storage_bucket_iam_member" "worker" {
  for_each = toset(["storage.objectAdmin", "storage.legacyBucketReader"])

  bucket = google_storage_bucket.job.name
  role   = "roles/${each.key}"
  member = google_service_account.worker.member
}

resource "google_bigquery_dataset_iam_member" "worker" {
  dataset_id = google_bigquery_dataset.output.dataset_id
  role       = "roles/bigquery.dataEditor"
  member     = google_service_account.worker.member
}
