package deliver

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	bqv2 "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/emulator"
	"github.com/driftsink/driftsink/template/internal/emulator/bq"
	"github.com/driftsink/driftsink/template/internal/emulator/emulatortest"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/sink"
)

type fixture struct {
	*testing.T
	*emulator.Emulator
	*Worker
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T, method sink.Method, settings string) fixture {
	t.Parallel()
	cfg, err := config.Parse([]byte(`{"pubsub_subscription": "projects/test-project/subscriptions/events", "temp_location": "gs://bucket/temp",
		"bigquery": {"project_id": "test-project", "dataset_id": "shop", "table_id": "events"}` + settings + `}`))
	must(t, err)
	cfg.Locate("", "", "")
	services := emulatortest.Start(t, cfg)
	worker, err := NewWorker(t.Context(), services.Clients, cfg, method)
	must(t, err)
	t.Cleanup(func() { must(t, worker.Close()) })
	must(t, worker.Catalog.Prepare(t.Context()))
	return fixture{t, services, worker}
}

func (f fixture) expect(sql, want string) {
	f.Helper()
	var cells []string
	_, err := f.BigQuery().Query(f.Context(), sql, func(r bq.Row) error {
		for i := range r.Cells {
			cells = append(cells, r.Text(i))
		}
		return nil
	})
	if got := strings.Join(cells, " "); err != nil || got != want {
		f.Errorf("%s\n got %.300s, %v\nwant %s", sql, got, err, want)
	}
}

func items(bodies ...string) (list []Item) {
	for i, body := range bodies {
		list = append(list, Item{Message: message.Message{ID: fmt.Sprint(i), PublishTime: time.Now(), Data: []byte(body)}})
	}
	return list
}

// throughState returns leftovers as the next step gets them.
func throughState(t *testing.T, left []Leftover) (list []Item, weight int) {
	for _, o := range left {
		list = append(list, o.Item)
	}
	chunk := EncodeChunk(list)
	list, err := DecodeChunk(nil, chunk)
	must(t, err)
	info, _ := ReadChunkInfo(chunk)
	return list, info.Size
}

func TestLargeMessageForManyTablesWaitsOnce(t *testing.T) {
	f := newFixture(t, sink.StreamingInserts, `, "routing": {"field": "type"}, "drop_fields": ["secret"]`)
	var objects []string
	for n := range 200 {
		objects = append(objects, fmt.Sprintf(`{"type":"t%d","n":%d,"secret":1,"pad":"%s"}`, n%5, n, strings.Repeat("x", 1000)))
	}
	objects[7] = `{"type":"t2","n":7,"secret":1,"pad":"poison"}`
	body := "[" + strings.Join(objects, ",") + "]"
	reader := f.NewWriter(Reader, sink.StreamingInserts)
	reader.Add(t.Context(), items(body)[0])
	waiting, weight := throughState(t, reader.Flush(t.Context()))
	if len(waiting) != 5 || weight > len(body)*11/10 {
		t.Fatalf("%d items weigh %d for a message of %d bytes", len(waiting), weight, len(body))
	}
	f.SetControl(emulator.Control{Control: bq.Control{RefuseText: "poison", RefuseTables: []string{"events_t2"}}})
	if left := f.NewWriter(Holder, sink.StreamingInserts).Write(t.Context(), waiting); len(left) > 0 {
		t.Fatalf("%d items are left", len(left))
	}
	f.expect(`SELECT count(*), count(*) FILTER (n = _message_index) FROM events_t2`, "39 39")
	f.expect(`SELECT count(*) FROM events_t4`, "40")
	f.expect(`SELECT messageIndex, targetTable, payloadKind, payloadString FROM events_error_records`,
		`7 events_t2 row {"type":"t2","n":7,"pad":"poison"}`)
}

func TestSmallBodyWeighsWhatItHides(t *testing.T) {
	f := newFixture(t, sink.StreamingInserts, "")
	var body bytes.Buffer
	zip := gzip.NewWriter(&body)
	_, _ = zip.Write(bytes.Repeat([]byte(`{"m":1}`), 100_000))
	must(t, zip.Close())
	reader := f.NewWriter(Reader, sink.StreamingInserts)
	reader.Add(t.Context(), items(body.String())[0])
	if _, weight := throughState(t, reader.Flush(t.Context())); weight < 3_900_000 {
		t.Errorf("%d bytes of gzip with 100,000 rows weigh %d", body.Len(), weight)
	}
}

func TestNoRowDiesOfAnOutdatedSchema(t *testing.T) {
	f := newFixture(t, sink.StreamingInserts, `, "schema_policy": "reject"`)
	f.NewWriter(Holder, sink.StreamingInserts).Write(t.Context(), items(`{"n":1}`))
	service, err := f.Clients.BigQuery()
	must(t, err)
	table, err := service.Tables.Get("test-project", "shop", "events").Do()
	must(t, err)
	table.Schema.Fields = append(table.Schema.Fields, &bqv2.TableFieldSchema{Name: "late", Type: "STRING"})
	_, err = service.Tables.Patch("test-project", "shop", "events", &bqv2.Table{Schema: table.Schema}).Do()
	must(t, err)
	time.Sleep(staleAfter)
	reader := f.NewWriter(Reader, sink.StreamingInserts)
	reader.Add(t.Context(), items(`{"n":2,"late":"x"}`)[0])
	waiting, _ := throughState(t, reader.Flush(t.Context()))
	f.NewWriter(Holder, sink.StreamingInserts).Write(t.Context(), waiting)
	f.expect(`SELECT n, late FROM events ORDER BY n`, "1 NULL 2 x")
	f.expect(`SELECT count(*) FROM events_error_records`, "0")
}

func TestFailedStagingWritesNoDeadLetter(t *testing.T) {
	f := newFixture(t, sink.FileLoads, "")
	for _, outage := range []bool{true, false} {
		f.SetControl(emulator.Control{StorageOutage: outage})
		holder := f.NewWriter(Holder, sink.FileLoads)
		holder.Write(t.Context(), items(`{"n":1}`, `broken`))
		staged, _, err := holder.Finish(t.Context())
		if changes := holder.TakeChanges(); (err != nil) != outage || (len(staged) == 0) != outage || (len(changes) == 1) != outage {
			t.Fatalf("outage %v: %d files, %d changes, %v", outage, len(staged), len(changes), err)
		}
	}
	f.expect(`SELECT payloadString FROM events_error_records`, "broken")
}

func TestWorkersShareTheirStalls(t *testing.T) {
	f := newFixture(t, sink.FileLoads, "")
	other, err := NewWorker(t.Context(), f.Clients, f.Config, sink.FileLoads)
	must(t, err)
	loading, reading := f.newMarkers(), other.newMarkers()
	exchange := func(want bool) {
		t.Helper()
		loading.exchange(t.Context(), f.Breaker.lasting(0))
		if reading.exchange(t.Context(), other.Breaker.lasting(0)); other.Breaker.Open() != want {
			t.Fatalf("the other worker's breaker is open: %v, want %v", !want, want)
		}
	}
	exchange(false)
	f.NewLoad("").Fail(errOutage, 0)
	exchange(true)
	exchange(true)
	f.Breaker.pass("events", stepLoad)
	exchange(false)
	if objects, _ := f.ListObjects("gs://bucket/"); len(objects) > 0 || f.Breaker.Open() {
		t.Errorf("left over: %v, breaker open %v", objects, f.Breaker.Open())
	}
	f.SetControl(emulator.Control{StorageOutage: true})
	if reading.exchange(t.Context(), nil); !other.Breaker.Open() {
		t.Error("a worker that cannot reach Cloud Storage goes on reading")
	}
}
