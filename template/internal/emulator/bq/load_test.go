package bq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

// load runs a job that loads data into table t.
func (w *world) load(id string, data []byte, change func(*bigquery.Loader, *bigquery.GCSReference)) (*bigquery.JobStatus, error) {
	w.objects.Store("gs://b/f", data)
	source := bigquery.NewGCSReference("gs://b/f")
	source.SourceFormat = bigquery.JSON
	loader := w.client.Dataset("d").Table("t").LoaderFrom(source)
	loader.JobID = id
	if change != nil {
		change(loader, source)
	}
	job, err := loader.Run(w.Context())
	if err != nil {
		return nil, err
	}
	status, err := job.Status(w.Context())
	w.must(err)
	return status, status.Err()
}

func TestLoad(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER j:JSON b:BOOLEAN")
	data := w.gzipped("{\"a\":1,\"j\":{\"k\":1}}\r\n\n", `{"j":"text","b":"yes"}`)
	_, err := w.load("one", data, nil)
	w.must(err)
	_, err = w.load("one", data, nil)
	w.fails(err, "duplicate: Already Exists: Job p:europe-west1.one")
	w.equal(w.rows("FROM t"), `{"a":1,"j":{"k":1},"b":null}`+"\n"+`{"a":null,"j":"text","b":true}`)

	_, err = w.service.Jobs.Get("p", "one").Do()
	w.fails(err, "notFound: Not found: Job p:one")
	_, err = w.load("away", data, func(l *bigquery.Loader, _ *bigquery.GCSReference) { l.Location = "US" })
	w.fails(err, "was not found in location US")
	_, err = w.load("gone", data, func(_ *bigquery.Loader, r *bigquery.GCSReference) { r.URIs = append(r.URIs, "gs://b/none") })
	w.fails(err, "Not found: URI gs://b/none")
	w.server.SetControl(bq.Control{FailLoads: 1})
	_, err = w.load("unlucky", data, nil)
	w.fails(err, "backendError")
	_, err = w.load("unlucky", data, nil)
	w.fails(err, "duplicate")
	w.equal(w.rows("SELECT count(*) n FROM t"), `{"n":2}`)
	var outcomes []string
	for _, job := range w.server.Stats().Tables["t"].Loads {
		outcomes = append(outcomes, fmt.Sprint(job.ID, ":", job.Rows, job.Failure))
	}
	w.equal(fmt.Sprint(outcomes), "[one:2 gone:0notFound unlucky:0backendError]")
}

func TestLoadBadRecords(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER")
	data := []byte("{\"a\":1}\n{\"b\":1}\n" + strings.Repeat("{\"a\":1.0}\n", 6))
	status, err := w.load("strict", data, nil)
	w.fails(err, "JSON table encountered too many errors, giving up. Rows: 2; errors: 1.")
	w.contains(status.Errors[1].Location+" "+status.Errors[1].Message, "gs://b/f Error while reading data, error message: JSON parsing error in row starting at position 8: No such field: b.")
	w.equal(w.rows("FROM t"), "")

	status, err = w.load("lenient", data, func(_ *bigquery.Loader, r *bigquery.GCSReference) { r.MaxBadRecords = 7 })
	w.must(err)
	job, err := w.service.Jobs.Get("p", "lenient").Location("europe-west1").Do()
	w.must(err)
	w.equal(fmt.Sprint(len(status.Errors), job.Statistics.Load.BadRecords, job.Statistics.Load.OutputRows), "5 7 1")
	w.equal(w.rows("FROM t"), `{"a":1}`)
}

func TestLoadSchema(t *testing.T) {
	w := newWorld(t, "")
	with := func(name string, options ...string) func(*bigquery.Loader, *bigquery.GCSReference) {
		return func(l *bigquery.Loader, r *bigquery.GCSReference) {
			r.Schema, l.SchemaUpdateOptions = bigquery.Schema{{Name: name, Type: bigquery.IntegerFieldType}}, options
		}
	}
	_, err := w.load("never", nil, func(l *bigquery.Loader, _ *bigquery.GCSReference) { l.CreateDisposition = bigquery.CreateNever })
	w.fails(err, "Not found: Table p:d.t")
	_, err = w.load("create", []byte(`{"a":1}`), with("a"))
	w.must(err)
	_, err = w.load("extra", []byte(`{"b":2}`), with("b"))
	w.fails(err, "Cannot add fields (field: b)")
	_, err = w.load("add", []byte(`{"b":2}`), with("b", "ALLOW_FIELD_ADDITION"))
	w.must(err)
	w.equal(w.rows("FROM t"), `{"a":1,"b":null}`+"\n"+`{"a":null,"b":2}`)
}

func TestLoadsShareTheUpdateRate(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER")
	for i := range 4 {
		_, err := w.load(fmt.Sprint("job", i), nil, nil)
		w.must(err)
	}
	_, err := w.load("sixth", nil, nil)
	w.fails(err, `Location: "table.write"`)
	w.pass(10 * time.Second)
	_, err = w.load("later", nil, nil)
	w.must(err)
}
