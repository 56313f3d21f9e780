package deliver

import (
	"encoding/base64"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/driftsink/driftsink/template/internal/message"
)

func everyKind() []Item {
	at := time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)
	m := message.Message{ID: "17", PublishTime: at, Attributes: map[string]string{"k": "v"}, Data: []byte(`{"a":1}`)}
	return []Item{
		{Message: m, Count: 1, Ticket: 9},
		{Message: m, Rows: []int32{2, 700}, Count: 2},
		{Message: m, Kind: KindRow, Rows: []int32{3}, Count: 1, Route: "push"},
		{Message: m, Kind: KindLetter, Rows: []int32{5, 1}, Count: 2, Letter: &Letter{
			Time: at, Reason: message.Rejected, Table: "events", Details: []string{"x", "y"}, OfRow: true, Shared: true,
		}},
		{Message: message.Message{PublishTime: time.Time{}.UTC(), Data: []byte("{}")}, Kind: KindChange, Count: 1},
	}
}

// formatOne is everyKind as chunk format 1. Jobs that are updated hold such chunks in their state.
const formatOne = "AQUHrgSbAoAACQHG5rOy7+uRAwIxNwAHeyJhIjoxfQEBawF2AAAAAAJiHgAYAgK6BQABAC4/ABAEcHVzaDJDAAwBAwACbkQACAX8/w0B8EABe3sidGltZSI6IjIwMjYtMDEtMDJUMDM6MDQ6MDUuMDAwMDA2WiIsInJlYXNvbiI6InJlamVjdGVkIiwidGFibAE68ExldmVudHMiLCJkZXRhaWxzIjpbIngiLCJ5Il0sIm9mX3JvdyI6dHJ1ZSwic2hhcmVkIjp0cnVlfQMAAYCA0YaQgNCR/wEAAAJ7fQAAAA=="

func TestChunksReadBack(t *testing.T) {
	stored, _ := base64.StdEncoding.DecodeString(formatOne)
	for name, chunk := range map[string][]byte{"new": EncodeChunk(everyKind()), "format 1": stored} {
		items, err := DecodeChunk(nil, chunk)
		if err != nil || !reflect.DeepEqual(items, everyKind()) {
			t.Errorf("%s: got %+v, %v; a new chunk is %s", name, items, err, base64.StdEncoding.EncodeToString(EncodeChunk(everyKind())))
		}
		if info, _ := ReadChunkInfo(chunk); info.Items != 5 || info.Rows != 7 {
			t.Errorf("%s: the head is %+v, want 5 items and 7 rows", name, info)
		}
	}
}

func TestDamagedChunksAreErrors(t *testing.T) {
	chunk := EncodeChunk(everyKind())
	for n := range len(chunk) {
		if _, err := DecodeChunk(nil, chunk[:n]); err == nil {
			t.Errorf("the first %d bytes of %d decode", n, len(chunk))
		}
	}
	chunk[0] = 2
	if _, err := DecodeChunk(nil, chunk); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format gives %v", err)
	}
}
