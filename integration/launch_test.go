package integration

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	dataflow "google.golang.org/api/dataflow/v1b3"
	"google.golang.org/protobuf/proto"
)

const jobFile = "gs://" + testBucket + "/staging/template_launches/1/job_object"

// launcherFlags are what Dataflow's launcher is known to pass, then extra.
func launcherFlags(extra ...string) []string {
	return append([]string{
		"--config_path=" + configURI, "--job_name=orders-job", "--machine_type=n2-standard-2", "--network=default",
		"--project=acme-jobs", "--region=us-central1", "--runner=DataflowRunner",
		"--service_account_email=worker@acme-jobs.iam.gserviceaccount.com",
		"--staging_location=gs://" + testBucket + "/launch/staging", "--temp_location=gs://" + testBucket + "/launch/temp",
		"--template_location=" + jobFile,
	}, extra...)
}

func needWorkerPlatform(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the template launches only where its workers could run the same binary")
	}
}

// launchedJob is a job file, with what it refers to.
type launchedJob struct {
	dataflow.Job
	// subscriptions are those of the graph's native Pub/Sub reads.
	subscriptions []string
	// options is what Dataflow gives a worker.
	options string
}

func readJob(t *testing.T, s *services) launchedJob {
	t.Helper()
	var job launchedJob
	succeed(t, json.Unmarshal(s.download(jobFile), &job.Job))
	if job.Type != "JOB_TYPE_STREAMING" {
		t.Errorf("the job's type is %s", job.Type)
	}
	job.options = string(job.Environment.SdkPipelineOptions)
	var options struct{ Options struct{ PipelineURL string } }
	succeed(t, json.Unmarshal([]byte(job.options), &options))
	var graph pipepb.Pipeline
	succeed(t, proto.Unmarshal(s.download(options.Options.PipelineURL), &graph))
	for _, transform := range graph.GetComponents().GetTransforms() {
		if transform.GetSpec().GetUrn() != "beam:transform:pubsub_read:v1" {
			continue
		}
		var read pipepb.PubSubReadPayload
		succeed(t, proto.Unmarshal(transform.GetSpec().GetPayload(), &read))
		if !read.GetWithAttributes() {
			t.Error("the read leaves out the attributes")
		}
		job.subscriptions = append(job.subscriptions, read.GetSubscription())
	}
	return job
}

func TestLaunchWritesTheJobFile(t *testing.T) {
	needWorkerPlatform(t)
	s := emulate(t, testConfig(""))
	launch := s.template(launcherFlags(
		"--enable_streaming_engine=true", "--experiments=one", "--experiments=two", "--from_the_future", "its-value",
		"--input_subscription=", "--labels=team=data", "--max_num_workers=3", "--num_workers=", "--write_method=file_loads",
	)...).wait(0)

	job := readJob(t, s)
	pool := job.Environment.WorkerPools[0]
	wantEqual(t, "the subscription", strings.Join(job.subscriptions, " "), testSubscription)
	wantEqual(t, "the name", job.Name, "orders-job")
	wantEqual(t, "the project", job.ProjectId, "acme-jobs")
	wantEqual(t, "the temp location", job.Environment.TempStoragePrefix, "gs://"+testBucket+"/launch/temp")
	wantEqual(t, "the label", job.Labels["team"], "data")
	wantEqual(t, "the most workers", pool.AutoscalingSettings.MaxNumWorkers, 3)
	wantContains(t, strings.Join(job.Environment.Experiments, ","), "one,two", "enable_streaming_engine")
	wantContains(t, pool.Packages[0].Location, "gs://"+testBucket+"/launch/staging/")
	if sha256.Sum256(s.download(pool.Packages[0].Location)) != sha256.Sum256([]byte(readFile(t, templateBin(t)))) {
		t.Error("the staged worker is not the launcher's own binary")
	}
	s.wantRows("SELECT count(*) AS n FROM orders_error_records", `{"n":0}`)

	version := s.template("--version").wait(0).stdout.String()
	wantEqual(t, "--version", version, "driftsink template "+launch.logs()[0].Version+"\n")
	wantContains(t, launch.logged("WARNING"), "--from_the_future")
	if text := launch.stderr.String(); strings.Contains(text, "its-value") || strings.Contains(text, "--enable_streaming_engine") {
		t.Errorf("the log has an unknown flag's value, or a flag that is known:\n%s", text)
	}

	t.Run("a worker logs through the harness", func(t *testing.T) { checkWorkerLog(t, job.options) })
}

func TestLaunchDefaultsAndOverrides(t *testing.T) {
	needWorkerPlatform(t)
	const elsewhere = "projects/other-project/subscriptions/shared-orders"
	s := emulate(t, testConfig(""))
	s.subscribe(elsewhere)
	s.template("--config_path", configURI, "--region=europe-west1", "--template_location="+jobFile,
		"--input_subscription="+elsewhere, "--output_table=acme-shop:shop.returns").wait(0)

	job := readJob(t, s)
	wantEqual(t, "the subscription", strings.Join(job.subscriptions, " "), elsewhere)
	wantEqual(t, "the name", job.Name, "dynamic-schema-pubsub-bq")
	wantEqual(t, "the project", job.ProjectId, "acme-shop")
	wantEqual(t, "the temp location", job.Environment.TempStoragePrefix, "gs://"+testBucket+"/temp")
	wantContains(t, job.Environment.WorkerPools[0].Packages[0].Location, "gs://"+testBucket+"/staging/")
	s.wantRows("SELECT count(*) AS n FROM returns_error_records", `{"n":0}`)
}

func TestLaunchGoesOnWhereItMayNotLook(t *testing.T) {
	needWorkerPlatform(t)
	s := emulate(t, testConfig(""))
	s.control(`{"denied": [{"permission": "bigquery.datasets.get"}, {"permission": "bigquery.tables.get"}]}`)
	launch := s.template(launcherFlags()...).wait(0)
	wantContains(t, launch.logged("WARNING"), "could not check dataset acme-shop:shop", "could not be prepared")
	wantEqual(t, "the subscription", strings.Join(readJob(t, s).subscriptions, " "), testSubscription)
}

func TestLaunchIsRefused(t *testing.T) {
	needWorkerPlatform(t)
	good := testConfig("")
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(good) }
	tests := []struct {
		name, config string
		flags        []string
		code         int
		faults       []string
	}{
		{name: "not JSON", config: "{\n  table: orders", code: 2, faults: []string{"line 2"}},
		{name: "missing object", flags: []string{"--config_path=gs://" + testBucket + "/none.json"}, code: 2, faults: []string{"none.json: not found"}},
		{
			name: "every fault at once", code: 2,
			config: edit(`"table_id"`, `"tabel_id"`, `"shop"`, `"my-shop"`, "/subscriptions/", "/topics/", `"schema_sample_size": 1`, `"schema_sample_size": "1"`),
			flags:  []string{"--write_method=fast", "--triggering_frequency=300", "--output_table=orders", "--num_workers=many", "--temp_location=/tmp"},
			faults: []string{
				"bigquery.table_id: ", "bigquery.tabel_id: ", "bigquery.dataset_id: ", "pubsub_subscription: ", "schema_sample_size: ",
				"write_method: ", "triggering_frequency: ", "output_table: ", "num_workers: ", "temp_location: ",
			},
		},
		{name: "another runner", flags: []string{"--runner=flink"}, code: 2, faults: []string{"use dataflow or prism"}},
		{name: "Arm workers", flags: []string{"--machine_type=t2a-standard-2"}, code: 2, faults: []string{"linux/arm64"}},
		{
			name: "loads past the quota", config: testConfig(`"routing": {"field": "type"}`), code: 2,
			flags: []string{"--write_method=FILE_LOADS", "--triggering_frequency=1m"}, faults: []string{"use 2m54s or more"},
		},
		{
			name: "a key in a file", config: testConfig(`"hash_fields": ["email"], "hash_key": {"file": "key.txt"}`),
			code: 2, faults: []string{"use hash_key.secret"},
		},
		{
			name: "missing resources", config: edit(`"shop"`, `"no_dataset"`, "/subscriptions/orders", "/subscriptions/no-subscription"),
			code: 1, faults: []string{"no_dataset", "no-subscription"},
		},
		{name: "an unfit table", flags: []string{"--output_table=acme-shop:shop.unfit"}, code: 1, faults: []string{"_message_id"}},
	}
	s := emulate(t, good)
	s.bigQuery(http.MethodPost, "/bigquery/v2/projects/acme-shop/datasets/shop/tables", `{
		"tableReference": {"projectId": "acme-shop", "datasetId": "shop", "tableId": "unfit"},
		"schema": {"fields": [{"name": "_message_id", "type": "INTEGER"}]}}`)
	for i, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := s.in(t)
			flags := test.flags
			if test.config != "" {
				uri := fmt.Sprintf("gs://%s/wrong-%d.json", testBucket, i)
				s.upload(uri, test.config)
				flags = append(slices.Clone(flags), "--config_path="+uri)
			}
			wantContains(t, s.template(launcherFlags(flags...)...).wait(test.code).logged("ERROR"), test.faults...)
			if s.exists(jobFile) {
				t.Fatal("a job file was written")
			}
		})
	}
	t.Run("no parameters", func(t *testing.T) {
		wantContains(t, s.in(t).template("--runner=dataflow").wait(2).logged("ERROR"), "config_path: is required", "region: is required")
	})
}

func TestTemplateLinksNoEmulator(t *testing.T) {
	modules := func(path string) string {
		info, err := buildinfo.ReadFile(path)
		succeed(t, err)
		return info.String()
	}
	template, cli := modules(templateBin(t)), modules(driftsinkBin(t))
	for _, module := range []string{"github.com/duckdb/", "github.com/fsouza/fake-gcs-server"} {
		wantEqual(t, module+" in driftsink", strings.Contains(cli, module), true)
		wantEqual(t, module+" in the template", strings.Contains(template, module), false)
	}
	// These share a module with what the template needs, so only their symbols tell.
	template, cli = readFile(t, templateBin(t)), readFile(t, driftsinkBin(t))
	for _, symbol := range []string{"/pubsub/v2/pstest.", "/template/internal/emulator"} {
		wantEqual(t, symbol+" in driftsink", strings.Contains(cli, symbol), true)
		wantEqual(t, symbol+" in the template", strings.Contains(template, symbol), false)
	}
}
