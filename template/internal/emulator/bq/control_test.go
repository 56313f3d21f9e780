package bq_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

func TestControls(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:STRING")
	for _, c := range []struct{ control, want string }{
		{`{"outage":true}`, "Error 503"},
		{`{"outage_tables":["t"]}`, "Error 503"},
		{`{"denied":[{"permission":"bigquery.tables.updateData"}]}`, "accessDenied"},
		{`{"refuse_text":"poison"}`, "invalid: "},
		{`{"outage_tables":["u"],"refuse_text":"poison","refuse_tables":["u"],"denied":[{"permission":"bigquery.tables.updateData","table":"u"}]}`, ""},
		{`{"lose_replies":{"tabledata.insertAll":1}}`, "Post "},
	} {
		var control bq.Control
		w.must(json.Unmarshal([]byte(c.control), &control))
		w.server.SetControl(control)
		w.contains(w.insert("t", `{"a":"poison"}`), c.want)
	}
	w.equal(w.insert("t", `{"a":"poison"}`), "")
	w.equal(w.rows("SELECT count(*) n FROM t"), `{"n":3}`)
	stats := w.server.Stats()
	w.equal(fmt.Sprint(stats.Requests[bq.MethodInsertAll], stats.Faults, stats.Tables["t"].Rows), "7 map[lost_reply:1] 3")
}

func TestControlJSON(t *testing.T) {
	w := &world{T: t}
	var c bq.Control
	w.must(json.Unmarshal([]byte(`{"schema_lag":"60s"}`), &c))
	text, err := json.Marshal(c)
	w.must(err)
	w.contains(string(text), `"schema_lag":"1m0s"`)
	w.fails(json.Unmarshal([]byte(`{"lag":"1s"}`), &c), `unknown field "lag"`)
	w.fails(json.Unmarshal([]byte(`{"lose_replies":{"insert":1}}`), &c), `unknown method "insert"`)
}

func TestSeededFaultsRepeat(t *testing.T) {
	run := func(seed int64) (failed []int) {
		w := newWorld(t, "")
		w.create("t", "a:STRING")
		w.pass(1e9)
		w.server.SetControl(bq.Control{FaultSeed: &seed})
		for i := range 40 {
			if w.insert("t", `{}`) != "" {
				failed = append(failed, i)
			}
		}
		return failed
	}
	first, again, other := run(1), run(1), run(2)
	if len(first) == 0 || len(first) > 20 || !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("failed requests: seed 1 %v, again %v, seed 2 %v", first, again, other)
	}
}
