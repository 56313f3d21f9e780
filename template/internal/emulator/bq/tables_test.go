package bq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"
	rest "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

func TestSchemaRules(t *testing.T) {
	w := newWorld(t, "")
	for i, c := range []struct{ spec, want string }{
		{"名前:STRING 1st:INT64 a-b:BOOL", ""},
		{"a.b:STRING", `invalid: Invalid field name "a.b"`},
		{strings.Repeat("é", 301) + ":STRING", "at most 300 characters"},
		{"_table_x:STRING", "(case-insensitive) prefixes"},
		{"É:STRING é:STRING", "Field é already exists in schema"},
		{"a:RECORD", "Field a is type RECORD but has no schema"},
		{"a:TEXT", "Invalid value for type"},
		{wideSpec(10001), "Too many columns (10001)"},
		{strings.Repeat(`[{"name":"r","type":"RECORD","fields":`, 15) + `[{"name":"a","type":"DATE"}]` + strings.Repeat("}]", 15), "nested too deeply"},
		{`[{"name":"a","type":"INTEGER","defaultValueExpression":"'x'"}]`, "Invalid default value"},
	} {
		w.fails(w.insertTable(fmt.Sprint("t", i), &rest.Table{Schema: w.fields(c.spec)}), c.want)
	}
	w.fails(w.insertTable("t0", &rest.Table{}), "duplicate: Already Exists: Table p:d.t0")
	w.fails(w.insertTable("a$b", &rest.Table{}), "Invalid table ID")
	w.fails(w.insertTable("x", &rest.Table{Labels: map[string]string{"Team": "a"}}), "invalid characters")
	w.fails(w.insertTable("x", &rest.Table{Schema: w.fields("a:FLOAT"), Clustering: &rest.Clustering{Fields: []string{"a"}}}), "not supported for clustering")
	w.fails(w.insertTable("x", &rest.Table{Schema: w.fields("a:STRING"), TimePartitioning: &rest.TimePartitioning{Field: "a"}}), "can only be of type")
}

func TestPatchRules(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER b:STRING:REQUIRED")
	for _, c := range []struct{ spec, want string }{
		{"a:INTEGER", "invalid: Provided Schema does not match Table p:d.t. Field b is missing in new schema"},
		{"a:FLOAT64 b:STRING:REQUIRED", "Field a has changed type from INTEGER to FLOAT"},
		{"a:INTEGER:REPEATED b:STRING:REQUIRED", "Field a has changed mode from NULLABLE to REPEATED"},
		{"a:INTEGER b:STRING c:DATE:REQUIRED", "Cannot add required fields to an existing schema. (field: c)"},
		{"c:BOOL:REPEATED a:INT64 b:STRING", ""},
	} {
		w.fails(w.patch("t", c.spec), c.want)
	}
	w.equal(w.schema("t"), `[{"name":"a","type":"INTEGER"},{"name":"b","type":"STRING"},{"mode":"REPEATED","name":"c","type":"BOOLEAN"}]`)
}

func TestETagsLabelsAndUpdateRate(t *testing.T) {
	w := newWorld(t, "")
	table := w.client.Dataset("d").Table("t")
	w.must(table.Create(t.Context(), &bigquery.TableMetadata{Labels: map[string]string{"a": "1", "b": "2"}}))
	first, err := table.Metadata(t.Context())
	w.must(err)
	var change bigquery.TableMetadataToUpdate
	change.DeleteLabel("a")
	change.SetLabel("c", "3")
	second, err := table.Update(t.Context(), change, first.ETag)
	w.must(err)
	_, err = table.Update(t.Context(), change, first.ETag)
	w.fails(err, "failedPrecondition")

	w.must(w.patch("t", ""))
	brief, err := w.service.Tables.Get("p", "d", "t").Fields("etag").Do()
	w.must(err)
	w.equal(brief.Etag+brief.Id, second.ETag)
	list, err := w.service.Tables.List("p", "d").Do()
	w.must(err)
	w.equal(fmt.Sprint(list.Tables[0].Labels), "map[b:2 c:3]")

	w.must(w.patch("t", "a:STRING"))
	w.must(w.patch("t", "a:STRING b:STRING"))
	w.fails(w.patch("t", "a:STRING b:STRING c:STRING"), "rateLimitExceeded: Exceeded rate limits: too many table update operations")
	w.pass(10 * time.Second)
	w.must(w.patch("t", "a:STRING b:STRING c:STRING"))
	w.must(table.Delete(t.Context()))
	_, err = table.Metadata(t.Context())
	w.fails(err, "notFound: Not found: Table p:d.t")
}

func TestPolicyTags(t *testing.T) {
	w := newWorld(t, "")
	const tagged = `[{"name":"a","policyTags":{"names":["tag"]},"type":"STRING"}`
	w.create("t", tagged+"]")
	w.server.SetControl(bq.Control{Denied: []bq.Denial{{Permission: "bigquery.tables.setCategory", Table: "t"}}})
	w.fails(w.patch("t", tagged+"]"), "accessDenied: Access Denied: Table p:d.t: Permission bigquery.tables.setCategory")
	w.must(w.patch("t", "a:STRING b:DATE"))
	w.equal(w.schema("t"), tagged+`,{"name":"b","type":"DATE"}]`)
	held, err := w.service.Tables.TestIamPermissions("projects/p/datasets/d/tables/t", &rest.TestIamPermissionsRequest{
		Permissions: []string{"bigquery.tables.get", "bigquery.tables.setCategory"},
	}).Do()
	w.must(err)
	w.equal(fmt.Sprint(held.Permissions), "[bigquery.tables.get]")
}

func TestRecordsGrow(t *testing.T) {
	w := newWorld(t, "")
	const head = `[{"name":"r","type":"RECORD","mode":"REPEATED","fields":[{"name":"a","type":"JSON"}`
	w.create("t", head+"]}]")
	w.equal(w.insert("t", `{"r":[{"a":"9007199254740993"}]}`, `{}`), "")
	w.must(w.patch("t", head+`,{"name":"b","type":"DATE","mode":"REPEATED"}]}]`))
	w.equal(w.rows("FROM t"), `{"r":[{"a":9007199254740993,"b":[]}]}`+"\n"+`{"r":[]}`)
}

func TestViews(t *testing.T) {
	w := newWorld(t, "")
	w.create("my-t", "a:INTEGER a__string:STRING")
	w.fails(w.insertTable("v", &rest.Table{View: &rest.ViewDefinition{Query: "SELECT 1"}}), "legacy SQL")
	w.fails(w.createView("v", "SELECT nope FROM `p.d.my-t`"), "invalidQuery: Unrecognized name: nope")
	w.fails(w.createView("v", "SELECT * FROM `my-t`"), "must be qualified with a dataset")
	w.fails(w.createView("v", "SELECT * FROM d.gone"), "notFound: Not found: Table p:d.gone")
	w.must(w.createView("v", "SELECT * EXCEPT (a__string) REPLACE (COALESCE(CAST(a AS STRING), a__string) AS a) FROM `p.d.my-t`"))
	w.must(w.patch("my-t", "a:INTEGER a__string:STRING late:BOOLEAN"))
	w.equal(w.insert("my-t", `{"a":1}`, `{"a__string":"x","late":true}`), "")
	w.equal(w.rows("FROM v"), `{"a":"1","late":null}`+"\n"+`{"a":"x","late":true}`)
	_, err := w.service.Tables.Patch("p", "d", "v", &rest.Table{Description: "new"}).Do()
	w.must(err)
	w.equal(w.schema("v"), `[{"mode":"NULLABLE","name":"a","type":"STRING"}]`)
	w.contains(w.insert("v", `{"a":"1"}`), "type VIEW")
}

func wideSpec(n int) string {
	var spec strings.Builder
	for i := range n {
		fmt.Fprintf(&spec, "c%d:%s ", i, []string{"STRING", "INTEGER", "STRING", "BOOLEAN", "STRING", "STRING", "FLOAT", "STRING", "STRING", "STRING:REPEATED"}[i%10])
	}
	return spec.String()
}
