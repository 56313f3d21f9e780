package bq_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"
	rest "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

// world is a server with dataset p.d in europe-west1, and Google's clients on it.
type world struct {
	*testing.T
	server  *bq.Server
	url     string
	rpc     string
	service *rest.Service
	client  *bigquery.Client
	objects sync.Map
	elapsed atomic.Int64
}

func newWorld(t *testing.T, dir string) *world {
	w := &world{T: t}
	var err error
	w.server, err = bq.Open(bq.Options{
		Dir: dir,
		Now: func() time.Time {
			return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(w.elapsed.Load()))
		},
		ReadObject: func(_ context.Context, bucket, name string) (io.ReadCloser, error) {
			if data, ok := w.objects.Load("gs://" + bucket + "/" + name); ok {
				return io.NopCloser(bytes.NewReader(data.([]byte))), nil
			}
			return nil, os.ErrNotExist
		},
	})
	w.must(err)
	w.must(w.server.CreateDataset("p", "d", "europe-west1"))
	web := httptest.NewServer(w.server.Handler())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	rpc := grpc.NewServer(w.server.GRPCOptions()...)
	w.server.RegisterWrite(rpc)
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(func() { rpc.Stop(); web.Close(); w.must(w.server.Close()) })
	w.url, w.rpc = web.URL, listener.Addr().String()
	options := []option.ClientOption{option.WithEndpoint(web.URL + "/bigquery/v2/"), option.WithHTTPClient(web.Client())}
	w.service, err = rest.NewService(t.Context(), options...)
	w.must(err)
	w.client, err = bigquery.NewClient(t.Context(), "p", options...)
	w.must(err)
	return w
}

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("got  %s\nwant %s", got, want)
	}
}

func (w *world) contains(got, want string) {
	w.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		w.Errorf("got %q, want %q in it", got, want)
	}
}

// fails checks an error's text, which for the REST API starts with its reason. "" wants no error.
func (w *world) fails(err error, want string) {
	w.Helper()
	got := ""
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		got = e.Errors[0].Reason + ": " + e.Message
	} else if err != nil {
		got = err.Error()
	}
	w.contains(got, want)
}

// fields reads "name:TYPE[:MODE] ...", or a JSON schema.
func (w *world) fields(spec string) *rest.TableSchema {
	schema := &rest.TableSchema{}
	if strings.HasPrefix(spec, "[") {
		w.must(json.Unmarshal([]byte(spec), &schema.Fields))
		return schema
	}
	for field := range strings.FieldsSeq(spec) {
		parts := strings.Split(field+":", ":")
		schema.Fields = append(schema.Fields, &rest.TableFieldSchema{Name: parts[0], Type: parts[1], Mode: parts[2]})
	}
	return schema
}

func ref(name string) *rest.TableReference {
	return &rest.TableReference{ProjectId: "p", DatasetId: "d", TableId: name}
}

func (w *world) insertTable(name string, table *rest.Table) error {
	table.TableReference = ref(name)
	_, err := w.service.Tables.Insert("p", "d", table).Do()
	return err
}

func (w *world) create(name, spec string) {
	w.Helper()
	w.must(w.insertTable(name, &rest.Table{Schema: w.fields(spec)}))
}

func (w *world) createView(name, sql string) error {
	return w.insertTable(name, &rest.Table{View: &rest.ViewDefinition{Query: sql, ForceSendFields: []string{"UseLegacySql"}}})
}

func (w *world) patch(name, spec string) error {
	_, err := w.service.Tables.Patch("p", "d", name, &rest.Table{Schema: w.fields(spec)}).Do()
	return err
}

// insert sends JSON rows as written, and returns the errors, one per line.
func (w *world) insert(name string, rows ...string) string {
	w.Helper()
	req := &rest.TableDataInsertAllRequest{}
	for _, text := range rows {
		var members map[string]json.RawMessage
		w.must(json.Unmarshal([]byte(text), &members))
		row := &rest.TableDataInsertAllRequestRows{Json: map[string]rest.JsonValue{}}
		for key, member := range members {
			row.Json[key] = member
		}
		req.Rows = append(req.Rows, row)
	}
	reply, err := w.service.Tabledata.InsertAll("p", "d", name, req).Do()
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, e := range reply.InsertErrors {
		lines = append(lines, e.Errors[0].Reason+": "+e.Errors[0].Message)
	}
	return strings.Join(lines, "\n")
}

func jsonLines(ctx context.Context, q bq.Querier, sql string) (string, error) {
	var lines []string
	_, err := q.Query(ctx, sql, func(row bq.Row) error {
		lines = append(lines, string(row.JSON()))
		return nil
	})
	return strings.Join(lines, "\n"), err
}

func (w *world) rows(sql string) string {
	w.Helper()
	text, err := jsonLines(w.Context(), w.server, sql)
	w.must(err)
	return text
}

func (w *world) schema(name string) string {
	w.Helper()
	text, err := w.server.Schema(w.Context(), name)
	w.must(err)
	return string(text)
}
