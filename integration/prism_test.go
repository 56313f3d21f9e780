package integration

import (
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestSchemaEvolvesUnderARunningJob(t *testing.T) {
	// As saved on Windows.
	s := emulate(t, "\ufeff"+strings.ReplaceAll(testConfig(""), "\n", "\r\n"))
	job := s.startJob()

	s.publish(`{"id":1,"price":12,"customer":{"name":"Ada"}}`)
	s.awaitRows("SELECT id, price, customer_name FROM orders_view", `{"id":1,"price":12,"customer_name":"Ada"}`)

	s.publish(`{"id":2,"price":8,"coupon":"WINTER"}`)
	s.awaitRows("SELECT id, coupon FROM orders_view ORDER BY id", `{"id":1,"coupon":null}`, `{"id":2,"coupon":"WINTER"}`)

	s.publish(`{"id":3,"price":7.5}`, `{"id":4,`)
	s.awaitRows("SELECT id, typeof(price) AS type, price::VARCHAR AS price FROM orders_view ORDER BY id",
		`{"id":1,"type":"DOUBLE","price":"12.0"}`, `{"id":2,"type":"DOUBLE","price":"8.0"}`, `{"id":3,"type":"DOUBLE","price":"7.5"}`)
	s.wantRows("SELECT price, price__float FROM orders WHERE id = 3", `{"price":null,"price__float":7.5}`)
	s.awaitRows("SELECT reason, payloadString FROM orders_error_records", `{"reason":"invalid_json","payloadString":"{\"id\":4,"}`)

	totals := job.stop().totals()
	if totals.Messages != 4 || totals.Rows != 3 || totals.RowsWaiting != 0 || !maps.Equal(totals.DeadLetters, map[string]int64{"invalid_json": 1}) {
		t.Errorf("want 4 messages, 3 rows and one invalid_json, got %+v", totals)
	}
	if log := job.stderr.String(); strings.Contains(log, "WINTER") {
		t.Errorf("the log holds a value of a message:\n%s", log)
	}
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	s := emulate(t, testConfig(""))
	job := s.startJob()
	s.publish(`{"id":1}`)
	s.awaitRows("SELECT id FROM orders", `{"id":1}`)

	// A row that was read and cannot be written keeps a clean stop from ending.
	s.control(`{"outage": true}`)
	s.publish(`{"id":2}`)
	job.awaitLog(`"severity":"WARNING"`)
	job.signal(os.Interrupt)
	job.awaitLog("a second signal")
	job.signal(syscall.SIGTERM)
	wantContains(t, job.wait(1).logged("WARNING"), "exiting at once")
}

func TestPrismNeedsLocalServices(t *testing.T) {
	for _, flags := range [][]string{{"--runner=prism"}, {}} {
		refused := start(t, "", sealedEnv(t), templateBin(t), append(flags, "--config_path="+configURI)...).wait(2)
		wantContains(t, refused.logged("ERROR"), "only against local services", "BIGQUERY_EMULATOR_HOST", "PUBSUB_EMULATOR_HOST")
	}
}
