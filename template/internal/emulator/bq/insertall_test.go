package bq_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"
	rest "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

const allTypes = `[{"name":"i","type":"INTEGER"},{"name":"f","type":"FLOAT"},{"name":"s","type":"STRING"},
{"name":"b","type":"BOOLEAN"},{"name":"n","type":"NUMERIC"},{"name":"big","type":"BIGNUMERIC"},{"name":"y","type":"BYTES"},
{"name":"ts","type":"TIMESTAMP"},{"name":"d","type":"DATE"},{"name":"tm","type":"TIME"},{"name":"dt","type":"DATETIME"},
{"name":"j","type":"JSON"},{"name":"g","type":"GEOGRAPHY"},{"name":"iv","type":"INTERVAL"},
{"name":"rg","type":"RANGE","rangeElementType":{"type":"DATE"}},{"name":"l","type":"INTEGER","mode":"REPEATED"},
{"name":"r","type":"RECORD","fields":[{"name":"k","type":"STRING","mode":"REQUIRED"}]},
{"name":"s2","type":"STRING","maxLength":"2"},{"name":"n42","type":"NUMERIC","precision":"4","scale":"2"}]`

func TestValues(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", allTypes)
	stored := 0
	for _, c := range []struct{ column, sent, want, refusal string }{
		{"i", `"-9223372036854775808"`, `-9223372036854775808`, ""},
		{"i", `1.0`, `1`, ""},
		{"i", `1.1`, "", "Cannot convert value to integer (bad value): 1.1"},
		{"i", `9007199254740993`, "", "send it as a string"},
		{"i", `[1]`, "", "Array specified for non-repeated field: i."},
		{"f", `"-Infinity"`, `"-Infinity"`, ""},
		{"f", `2`, `2.0`, ""},
		{"f", `""`, "", "Cannot convert value to floating point"},
		{"s", `"a\u0000<é"`, `"a\u0000<é"`, ""},
		{"s", `true`, "", "Conversion from bool to std::string is unsupported."},
		{"s", `{}`, "", "This field: s is not a record."},
		{"b", `"1"`, "", "Cannot convert string value to boolean: 1"},
		{"n", `"-99999999999999999999999999999.999999999"`, `-99999999999999999999999999999.999999999`, ""},
		{"n", `1e29`, "", "Invalid NUMERIC value: 1e29"},
		{"big", `"1e-38"`, `"0.00000000000000000000000000000000000001"`, ""},
		{"y", `"AP8="`, `"AP8="`, ""},
		{"ts", `"2026-01-02T03:04:05.5-01:30"`, `"2026-01-02T04:34:05.5Z"`, ""},
		{"ts", `"0001-01-01 00:00:00"`, `"0001-01-01T00:00:00Z"`, ""},
		{"ts", `1.5`, `"1970-01-01T00:00:01.5Z"`, ""},
		{"ts", `1700000000000`, "", "Timestamp field value is out of range"},
		{"ts", `"2026-01-02T03:04:05.1234567Z"`, "", "Could not parse"},
		{"d", `"2026-02-30"`, "", "Invalid DATE"},
		{"d", `"0001-01-01"`, `"0001-01-01"`, ""},
		{"tm", `"23:59:59.25"`, `"23:59:59.25"`, ""},
		{"dt", `"2026-01-02 03:04:05"`, `"2026-01-02T03:04:05"`, ""},
		{"j", `"{\"b\":18446744073709551615,\"a\":\"<\",\"a\":2}"`, `{"a":"<","b":18446744073709551615}`, ""},
		{"j", `{"a":1}`, "", "This field: j is not a record."},
		{"j", `"{"`, "", "syntax error"},
		{"g", `"POINT(1 2)"`, `"POINT(1 2)"`, ""},
		{"g", `"here"`, "", "Invalid geography"},
		{"iv", `"-1-2 3 4:5:6.5"`, `"-1-2 3 4:5:6.5"`, ""},
		{"rg", `{"start":"2026-01-01"}`, `{"start":"2026-01-01","end":null}`, ""},
		{"l", `[1,"2"]`, `[1,2]`, ""},
		{"l", `null`, "", "Field value cannot be empty."},
		{"l", `[null]`, "", "Field value cannot be empty."},
		{"l", `1`, "", "Repeated value added outside of an array, field: l."},
		{"r", `{"K":"v"}`, `{"k":"v"}`, ""},
		{"r", `{}`, "", "Missing required field"},
		{"s2", `"abc"`, "", "maximum length 2"},
		{"n42", `"1.005"`, `1.01`, ""},
		{"n42", `99.999`, "", "Invalid NUMERIC value"},
		{"nope", `1`, "", "invalid: no such field: nope."},
	} {
		w.contains(w.insert("t", fmt.Sprintf(`{%q:%s}`, c.column, c.sent)), c.refusal)
		if c.refusal == "" {
			w.equal(w.rows(fmt.Sprintf("SELECT %s AS v FROM t OFFSET %d", c.column, stored)), `{"v":`+c.want+`}`)
			stored++
		}
	}
}

func TestDefaults(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", `[{"name":"a","type":"STRING","defaultValueExpression":"'it\\'s'"},
		{"name":"b","type":"TIMESTAMP","mode":"REQUIRED","defaultValueExpression":"CURRENT_TIMESTAMP()"},
		{"name":"c","type":"INTEGER","mode":"REPEATED","defaultValueExpression":"[1, -2]"}]`)
	w.equal(w.insert("t", `{}`, `{"a":null,"c":[]}`), "")
	w.equal(w.rows("FROM t"), `{"a":"it's","b":"2026-03-01T12:00:00Z","c":[1,-2]}`+"\n"+`{"a":null,"b":"2026-03-01T12:00:00Z","c":[]}`)
}

func TestOneBadRowStopsTheRest(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER")
	w.equal(w.insert("t", `{"a":1}`, `{"b":1}`), "stopped: \ninvalid: no such field: b.")
	w.equal(w.rows("FROM t"), "")

	inserter := w.client.Dataset("d").Table("t").Inserter()
	inserter.SkipInvalidRows = true
	err := inserter.Put(t.Context(), []struct{ A string }{{"x"}, {"2"}})
	w.fails(err, "1 row insertion failed")
	w.equal(w.rows("FROM t"), `{"a":2}`)
	w.contains(w.insert("t"), "No rows present in the request.")
	w.contains(w.insert("t", `{"a":"`+strings.Repeat("1", 10<<20)+`"}`), "Request payload size exceeds the limit: 10485760 bytes.")
}

func TestGzipBody(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, w.url+"/bigquery/v2/projects/p/datasets/d/tables/t/insertAll",
		bytes.NewReader(w.gzipped(`{"rows":[{"json":{"a":7}}]}`)))
	w.must(err)
	req.Header.Set("Content-Encoding", "gzip")
	reply, err := http.DefaultClient.Do(req)
	w.must(err)
	w.must(reply.Body.Close())
	w.equal(w.rows("FROM t"), `{"a":7}`)
}

func (w *world) gzipped(members ...string) []byte {
	var out bytes.Buffer
	for _, text := range members {
		z := gzip.NewWriter(&out)
		_, err := z.Write([]byte(text))
		w.must(err)
		w.must(z.Close())
	}
	return out.Bytes()
}

func TestPartitionWindow(t *testing.T) {
	w := newWorld(t, "")
	w.must(w.insertTable("t", &rest.Table{Schema: w.fields("at:TIMESTAMP"), TimePartitioning: &rest.TimePartitioning{Field: "at"}}))
	w.equal(w.insert("t", `{"at":"2021-03-03T00:00:00Z"}`, `{"at":"2027-03-02T00:00:00Z"}`, `{}`), "")
	w.contains(w.insert("t", `{"at":"2021-03-01T00:00:00Z"}`), "outside the allowed bounds")
	w.contains(w.insert("t", `{"at":"2027-03-03T00:00:00Z"}`), "outside the allowed bounds")
}

func TestListRows(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", allTypes)
	w.equal(w.insert("t", `{"i":1,"ts":"2026-01-02 03:04:05.000006","l":[1],"r":{"k":"v"},"n":"1.5","y":"YQ==","j":"[1]","d":"2026-01-02","iv":"0-1 0 0:0:0","rg":"[2026-01-01, UNBOUNDED)"}`, `{"i":2}`), "")
	it := w.client.Dataset("d").Table("t").Read(t.Context())
	it.PageInfo().MaxSize = 1
	var first, second map[string]bigquery.Value
	w.must(it.Next(&first))
	w.must(it.Next(&second))
	w.equal(fmt.Sprint(first["ts"], first["l"], first["r"], first["n"], first["y"], first["d"], first["rg"], second["i"]),
		"2026-01-02 03:04:05.000006 +0000 UTC [1] map[k:v] 3/2 [97] 2026-01-02 &{2026-01-01 <nil>} 2")

	page, err := w.service.Tabledata.List("p", "d", "t").SelectedFields("ts,i").MaxResults(1).Do()
	w.must(err)
	text, err := json.Marshal(page.Rows)
	w.must(err)
	w.equal(string(text)+page.PageToken, `[{"f":[{"v":"1"},{"v":"1767323045.000006"}]}]1`)
}

func TestLag(t *testing.T) {
	w := newWorld(t, "")
	w.server.SetControl(bq.Control{CreationLag: time.Second, SchemaLag: time.Minute})
	w.create("t", "a:INTEGER")
	w.contains(w.insert("t", `{"a":1}`), "Error 404")
	w.pass(time.Second)
	w.must(w.patch("t", "a:INTEGER b:INTEGER"))
	w.equal(w.insert("t", `{"a":1}`), "")
	w.equal(w.insert("t", `{"b":1}`), "invalid: no such field: b.")

	w.server.SetControl(bq.Control{SchemaLag: time.Minute, Flapping: true})
	outcomes := map[string]bool{}
	for range 20 {
		outcomes[w.insert("t", `{"b":1}`)] = true
	}
	w.equal(fmt.Sprint(outcomes), "map[:true invalid: no such field: b.:true]")
	w.server.SetControl(bq.Control{SchemaLag: time.Minute})
	w.pass(time.Minute)
	w.equal(w.insert("t", `{"b":1}`), "")
}
