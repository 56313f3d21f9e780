package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	bigquery "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator"
)

func TestEmulateServesOtherCommands(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my data")
	server := newProcess(t, "emulate", "--dir", dir, "--config", exampleConfig)
	fatalIf(t, server.Start())
	waitUntil(t, "emulate is ready", func() bool { _, ok := emulator.ReadEnv(dir); return ok })
	env, err := os.ReadFile(emulator.EnvPath(dir))
	fatalIf(t, err)
	online := func(args ...string) *process {
		p := newProcess(t, append([]string{"validate", "--online"}, args...)...)
		p.Env = append(p.Env, strings.Fields(strings.ReplaceAll(string(env), "export ", ""))...)
		return p
	}
	online("--write-method", "file_loads", localConfigURI).expect(t, 0, "The config is valid")
	online("gs://driftsink-local/other.json").expect(t, 2, "not found")
	online(tempFile(t, `{"pubsub_subscription": "projects/your-project/subscriptions/gone",
		"bigquery": {"project_id": "your-project", "dataset_id": "absent", "table_id": "t"}}`)).expect(t, 2, "gone", "absent")
	newProcess(t, "emulate", "--dir", dir).expect(t, 1, "another driftsink is using the folder")

	conn, err := (&target{dir: dir}).open(t.Context())
	fatalIf(t, err)
	service, err := conn.Clients.BigQuery()
	fatalIf(t, err)
	ref := conn.Config.Table(conn.Config.BigQuery.TableID)
	_, err = service.Tables.Insert(ref.Project, ref.Dataset, &bigquery.Table{
		TableReference: &bigquery.TableReference{ProjectId: ref.Project, DatasetId: ref.Dataset, TableId: ref.Table},
		Schema:         &bigquery.TableSchema{Fields: []*bigquery.TableFieldSchema{{Name: "id", Type: "INTEGER"}, {Name: "note", Type: "STRING"}}},
	}).Do()
	fatalIf(t, err)
	_, err = service.Tabledata.InsertAll(ref.Project, ref.Dataset, ref.Table, &bigquery.TableDataInsertAllRequest{
		Rows: []*bigquery.TableDataInsertAllRequestRows{{Json: map[string]bigquery.JsonValue{"id": "9007199254740993", "note": "a\x1b\nb"}}},
	}).Do()
	fatalIf(t, err)
	fatalIf(t, conn.Close())

	read := func() {
		t.Helper()
		newProcess(t, "query", "--dir", dir, "--format", "jsonl", "FROM orders").expect(t, 0, `{"id":9007199254740993,"note":"a\u001b\nb"}`+"\n")
		newProcess(t, "query", "--dir", dir, "FROM orders").expect(t, 0, "9007199254740993  a\\x1b\\nb\n(1 row)\n")
		newProcess(t, "query", "--dir", dir, "FROM range(10001)").expect(t, 0, "the first 10,000 of 10,001 rows")
		newProcess(t, "query", "--dir", dir, "FROM nowhere").expect(t, 1, "nowhere")
		newProcess(t, "schema", "--dir", dir, "orders").expect(t, 0, `"name":"id"`)
		newProcess(t, "schema", "--dir", dir, "nowhere").expect(t, 1, "nowhere")
	}
	read()
	fatalIf(t, server.Process.Signal(os.Interrupt))
	server.expect(t, 0, "--config_path="+localConfigURI, "--dir '"+dir+"'")
	if _, err := os.Stat(emulator.EnvPath(dir)); err == nil {
		t.Error("env is still there")
	}
	read()

	cfg, err := runConfig(t.Context(), "", dir)
	fatalIf(t, err)
	if got := cfg.Table(cfg.BigQuery.TableID).String(); got != "your-project:shop.events" {
		t.Errorf("a later run without a config writes %s", got)
	}
}
