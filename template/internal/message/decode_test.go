package message_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/driftsink/driftsink/template/internal/message"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text)) // A buffer takes everything.
	_ = w.Close()
	return out.String()
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

// nested returns an object of this many levels.
func nested(levels int) string {
	return strings.Repeat(`{"k":`, levels) + "1" + strings.Repeat("}", levels)
}

func TestDecodeYieldsObjects(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want []string
	}{
		"empty object":      {`{}`, []string{`{}`}},
		"space around":      {" \r\n\t{ \"a\" : 1 }\n", []string{`{ "a" : 1 }`}},
		"list of one":       {`[ {"a":"}"} ]`, []string{`{"a":"}"}`}},
		"list":              {`[{"a":[{}]} , {},{"b":"]"}]`, []string{`{"a":[{}]}`, `{}`, `{"b":"]"}`}},
		"empty list":        {"[ \n]", nil},
		"in a row":          {"{\"a\":1}{}\r\n {\"b\":2}\n", []string{`{"a":1}`, `{}`, `{"b":2}`}},
		"UTF-8 BOM":         {"\uFEFF{}", []string{`{}`}},
		"UTF-16 LE":         {inUTF16(binary.LittleEndian, `{"é":"🚀"}`), []string{`{"é":"🚀"}`}},
		"UTF-16 BE":         {inUTF16(binary.BigEndian, `[{"é":"🚀"}]`), []string{`{"é":"🚀"}`}},
		"gzip":              {gzipped(`{"a":1}`), []string{`{"a":1}`}},
		"gzip of a BOM":     {gzipped("\uFEFF{}"), []string{`{}`}},
		"gzip of UTF-16":    {gzipped(inUTF16(binary.BigEndian, `{}`)), []string{`{}`}},
		"two gzip members":  {gzipped(`{"a":1}`) + gzipped(`{}`), []string{`{"a":1}`, `{}`}},
		"non-finite":        {`{"a":[NaN,Infinity,-Infinity]}`, []string{`{"a":[NaN,Infinity,-Infinity]}`}},
		"half a pair":       {`{"\udc00":"\ud800"}`, []string{`{"\udc00":"\ud800"}`}},
		"200 levels":        {nested(200), []string{nested(200)}},
		"200 with the list": {"[" + nested(199) + "]", []string{nested(199)}},
		"exactly 32 MB":     {gzipped("{}" + strings.Repeat(" ", 32<<20-2)), []string{`{}`}},
	} {
		body, fault := message.Decode([]byte(c.body))
		var got []string
		for index, object := range body.Objects() {
			if index != len(got) {
				t.Errorf("%s: object %d has index %d", name, len(got), index)
			}
			got = append(got, string(object))
		}
		if fault != nil || !slices.Equal(got, c.want) || body.Count != len(c.want) {
			t.Errorf("%s: got %d objects %q, %v; want %q", name, body.Count, got, fault, c.want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	packed := gzipped(`{"a":1}`)
	for want, bodies := range map[message.Reason][]string{
		message.InvalidJSON: {
			"", " \n", "\uFEFF", gzipped(""), "{", `{"a"}`, `{"a":}`, `{"a":1,}`, `{,}`, `{a:1}`, `{'a':1}`, `{"a":1]`,
			`{"a":[1,]}`, `{"a":[1 2]}`, `{"a":01}`, `{"a":1.}`, `{"a":.5}`, `{"a":+1}`, `{"a":1e}`, `{"a":-}`, `{"a":0x1}`,
			`{"a":nan}`, `{"a":-NaN}`, `{"a":+Infinity}`, `{"a":True}`, `{"a":nul}`, `{"a":"\x"}`, `{"a":"\u12g4"}`, `{"a":"\`,
			"{\"a\":\"tab\there\"}", `{} x`, `{},{}`, `{}{`, `{}}`, "{}\x00", `{} // note`, `[{},]`, "2031-05-06", "truefalse",
			"{\x00}\x00", "\uFEFF\uFEFF{}",
		},
		message.InvalidEncoding: {
			"{\"a\":\"\xe9\"}", "{\"a\":\"\xed\xa0\x80\"}", "{\"a\":\"\xc0\xaf\"}", "\xff\xfe{\x00}", "\xff\xfe\x00\xd8", "\xfe\xff\xdc\x00\x00a",
			"\x1f\x8b", packed[:len(packed)-3], packed + "junk", gzipped(packed), gzipped("\xff"),
		},
		message.NotAnObject: {"1", "null", "true", `"{}"`, "NaN", "[1]", "[null]", "[{},2]", "[[{}]]", "[{}][{}]", "{} 2", "{}[]"},
		message.TooDeep:     {nested(201), "[" + nested(200) + "]", `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}"},
		message.TooLarge:    {gzipped("{}" + strings.Repeat(" ", 32<<20-1))},
	} {
		for _, text := range bodies {
			if body, fault := message.Decode([]byte(text)); fault == nil || fault.Reason != want || body.Count != 0 {
				t.Errorf("Decode(%.60q) = %d objects, %v; want %s", text, body.Count, fault, want)
			}
		}
	}
}

func TestFaultsSayWhere(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1;}`:     "invalid_json: unexpected ';' at byte 6",
		"{\x1b}":       "invalid_json: unexpected byte 0x1b at byte 1",
		`{"a":"b`:      "invalid_json: the JSON ends early, after 7 bytes",
		"{\"é\xff\":1": "invalid_encoding: the body is not UTF-8, at byte 4",
		`[{},{},3]`:    "not_an_object: element 2 of the list is not an object",
	} {
		if _, fault := message.Decode([]byte(text)); fault == nil || fault.Error() != want {
			t.Errorf("Decode(%q) = %v, want %s", text, fault, want)
		}
	}
}

func TestHostileBodiesTakeLittleMemory(t *testing.T) {
	// A gigabyte in members of a megabyte, so the last trailer understates the size.
	bomb := strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 1024)
	for name, c := range map[string]struct {
		body      string
		want      message.Reason
		megabytes uint64
	}{
		"100,000 objects deep": {nested(100_000), message.TooDeep, 1},
		"100,000 open lists":   {strings.Repeat("[", 100_000), message.TooDeep, 1},
		"gzip bomb":            {bomb, message.TooLarge, 80},
	} {
		data := []byte(c.body)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, fault := message.Decode(data)
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; fault == nil || fault.Reason != c.want || used >= c.megabytes {
			t.Errorf("%s: %v after %d MB; want %s within %d MB", name, fault, used, c.want, c.megabytes)
		}
	}
}

func TestPreview(t *testing.T) {
	for body, want := range map[string]string{
		"short": "short", "0123456789": "01234567", "a\xffb": "a\uFFFDb", "0123456é": "0123456", gzipped("0123456789"): "01234567",
	} {
		if got := message.Preview([]byte(body), 8); got != want {
			t.Errorf("Preview(%q) = %q, want %q", body, got, want)
		}
	}
}
