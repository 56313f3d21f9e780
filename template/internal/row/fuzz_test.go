package row_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
)

func FuzzAppend(f *testing.F) {
	seeds := []string{
		`{"s":"a\u00e9\n","i":-12,"f":1.5e3,"b":true,"o":{"p":"q","P":[1,2]},"t":"2030-01-02T03:04:05.6+01:00"}`,
		`{ "l" : [ "x", null, {"k":[1], "k":2} ], "i" : 9007199254740993, "f" : -Infinity, "e":{}, "s":null }`,
		`{"n":"1.50","j":{"a":[0.1,"\ud800"]},"y":"aGk=","d":"2030-01-02","c":"01:02:03","z":"abc","o_p":1}`,
		`[{"i":1.5},{"i":"x","I":[true]}]`,
	}
	start := newWorld(f, schema.Rules{DetectTimestamps: true, MaxColumns: 30, MaxKeysPerObject: 3}, "",
		userFields("n NUMERIC, j JSON, y BYTES, d DATE, c TIME, z STRING(3), o_p STRING")...)
	for _, seed := range seeds[:3] {
		start.evolve(seed)
	}
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	known := row.NewTarget(start.table, row.LoadJSON)
	f.Fuzz(func(t *testing.T, data []byte) {
		w := &world{t: t, table: start.table}
		m := sent
		m.Data = data
		body, fault := message.Decode(data)
		var direct row.Batch
		if w.encoder.AppendMessage(&direct, known, &m) {
			if fault != nil || body.Count != 1 {
				t.Fatalf("accepted, but Decode gives %d objects and %v", body.Count, fault)
			}
			if line, _ := w.encode(known, string(data)); !bytes.Equal(line, direct.Data) {
				t.Fatalf("AppendMessage gives %s, Append %s", direct.Data, line)
			}
		}
		for _, object := range body.Objects() {
			w.evolve(string(object))
			for _, format := range formats {
				if out, outcome := w.encode(row.NewTarget(w.table, format), string(object)); outcome.Appended() && !wellFormed(out, format) {
					t.Fatalf("format %d gives %q", format, out)
				}
			}
		}
	})
}

func wellFormed(data []byte, format row.Format) bool {
	switch format {
	case row.Proto:
		_, ok := protoText(data)
		return ok
	case row.InsertJSON:
		return utf8.Valid(data) && json.Valid(bytes.TrimSuffix(data, []byte(",")))
	default:
		return utf8.Valid(data) && readRow(data) != nil && bytes.Count(data, []byte("\n")) == 1
	}
}
