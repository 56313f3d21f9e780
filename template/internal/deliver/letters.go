package deliver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/retry"
)

const (
	// maxInline is the largest payload that fits a row as base64, beside its preview and attributes.
	maxInline = 6_000_000
	// maxPreview is the size of payloadString, and maxSharedPreview its size where many rows repeat it.
	maxPreview       = 64_000
	maxSharedPreview = 256
	// A message's first maxDetails dead rows get an errorMessage of their own, of up to maxDetail bytes.
	maxDetail  = 2000
	maxDetails = 1000
)

// The values of the dead letters' payloadKind.
const (
	PayloadMessage = "message"
	PayloadRow     = "row"
)

// bury notes that a row is dead, along with the others of its message, table and reason.
func (w *Writer) bury(e *entry, table string, index int, fault *message.Fault) {
	if e.Kind == KindRow {
		w.buryRow(e, table, index, fault)
		return
	}
	i := slices.IndexFunc(e.dead, func(it *Item) bool { return it.Letter.Reason == fault.Reason && it.Letter.Table == table })
	if i < 0 {
		letter := &Letter{Time: now(), Reason: fault.Reason, Table: table}
		i, e.dead = len(e.dead), append(e.dead, &Item{Message: e.Message, Kind: KindLetter, Letter: letter, Ticket: e.Ticket})
	}
	it := e.dead[i]
	var detail string
	if len(it.Rows) < maxDetails {
		detail = detailOf(fault)
	}
	it.Rows, it.Letter.Details = append(it.Rows, int32(index)), append(it.Letter.Details, detail)
}

// buryRow queues the dead letter of a row whose message is no longer at hand.
func (w *Writer) buryRow(e *entry, table string, index int, fault *message.Fault) {
	it := e.Item
	if len(e.Rows) > 1 {
		it.Data, it.Rows = e.object(int32(index)), []int32{int32(index)}
	}
	w.addFixed(rowLetter(it, table, fault))
}

// rowLetter turns a KindRow of one row into its dead letter.
func rowLetter(it Item, table string, fault *message.Fault) Item {
	it.Kind, it.Letter = KindLetter, &Letter{Time: now(), Reason: fault.Reason, Table: table, Details: []string{detailOf(fault)}, OfRow: true}
	return it
}

func detailOf(fault *message.Fault) string {
	return strings.ToValidUTF8(fault.Detail[:min(len(fault.Detail), maxDetail)], "")
}

// post queues an entry's dead letters: one for the message if all its rows died of one cause, else one a row.
func (w *Writer) post(e *entry) {
	rows := 0
	for _, it := range e.dead {
		rows += len(it.Rows)
	}
	for _, it := range e.dead {
		if len(it.Rows) == e.objects {
			it.Rows, it.Letter.Details = nil, it.Letter.Details[:1:1]
		}
		it.Letter.Shared = it.Rows != nil && rows > 1 && rows*len(it.Data) > maxInline
		w.addFixed(*it)
	}
	e.dead = nil
}

// letterRow is a row of the dead-letter table.
type letterRow struct {
	Time          time.Time   `json:"timestamp"`
	PayloadString string      `json:"payloadString"`
	PayloadBytes  []byte      `json:"payloadBytes"`
	Attributes    []attribute `json:"attributes,omitempty"`
	ErrorMessage  string      `json:"errorMessage"`
	Reason        string      `json:"reason"`
	MessageID     string      `json:"messageId"`
	MessageIndex  *int32      `json:"messageIndex,omitempty"`
	PublishTime   time.Time   `json:"publishTime"`
	TargetTable   string      `json:"targetTable"`
	PayloadKind   string      `json:"payloadKind"`
	PayloadURI    string      `json:"payloadUri,omitempty"`
}

type attribute struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// letterTemplate returns what the rows of a dead letter share. A large payload is stored first.
func (b *fixedBatch) letterTemplate(ctx context.Context, it *Item) (r letterRow, err error) {
	r = letterRow{
		Time: it.Letter.Time, PayloadBytes: []byte{}, Reason: string(it.Letter.Reason), MessageID: it.ID,
		PublishTime: it.PublishTime.UTC().Truncate(time.Microsecond), TargetTable: it.Letter.Table, PayloadKind: PayloadMessage,
	}
	if it.Letter.OfRow {
		r.PayloadKind = PayloadRow
	}
	for _, key := range slices.Sorted(maps.Keys(it.Attributes)) {
		r.Attributes = append(r.Attributes, attribute{key, it.Attributes[key]})
	}
	preview := maxPreview
	if it.Letter.Shared {
		preview = maxSharedPreview
	}
	r.PayloadString = message.Preview(it.Data, preview)
	if it.Letter.URI == "" && (it.Letter.Shared || len(it.Data) > maxInline) {
		// The letters of one message follow each other, and share its bytes.
		if b.stored != &it.Data[0] {
			if b.storedURI, err = b.writer.worker.storePayload(ctx, it); err != nil {
				return r, err
			}
			b.stored = &it.Data[0]
		}
		it.Letter.URI, it.Data = b.storedURI, []byte(r.PayloadString)
	}
	if r.PayloadURI = it.Letter.URI; r.PayloadURI == "" && len(it.Data) > 0 {
		r.PayloadBytes = it.Data
	}
	return r, nil
}

// encode returns the dead letter's i-th row.
func (r letterRow) encode(it *Item, i int) []byte {
	if r.ErrorMessage = cmp.Or(it.Letter.Details[i], "one of many rows of this message with this reason"); it.Rows != nil {
		r.MessageIndex = &it.Rows[i]
	}
	text, _ := json.Marshal(r) // Pub/Sub's times are within JSON's years.
	return text
}

// storePayload names the object by its content, so that storing it twice does no harm.
func (w *Worker) storePayload(ctx context.Context, it *Item) (string, error) {
	bucket, folder, err := gcp.SplitURI(w.Config.DeadLetterLocation)
	if err != nil {
		return "", fmt.Errorf("dead_letter_location: %w", err)
	}
	client, err := w.clients.Storage()
	if err != nil {
		return "", err
	}
	id := url.PathEscape(cmp.Or(it.ID[:min(len(it.ID), 100)], "unknown"))
	name := path.Join(folder, it.PublishTime.UTC().Format(time.DateOnly), fmt.Sprintf("%s-%.8x", id, sha256.Sum256(it.Data)))
	uri := "gs://" + bucket + "/" + name
	err = retry.Do(ctx, 2, func(ctx context.Context) error {
		object := client.Bucket(bucket).Object(name).NewWriter(ctx)
		object.ChunkSize, object.ContentType = 0, "application/octet-stream"
		_, _ = object.Write(it.Data) // Close returns the same error.
		return object.Close()
	})
	if err != nil {
		return "", fmt.Errorf("store a dead letter's payload as %s: %w", uri, err)
	}
	return uri, nil
}
