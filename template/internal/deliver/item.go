// Package deliver takes messages to their tables: it routes and fits them,
// changes schemas, writes rows and dead letters, and hands back what must
// wait. It knows nothing of Beam, so the command line can use it too.
package deliver

import (
	"time"

	"github.com/driftsink/driftsink/template/internal/message"
)

// Kind says what an Item holds. Chunks store these numbers.
type Kind uint8

// The kinds.
const (
	// KindMessage is a message as Pub/Sub gave it.
	KindMessage Kind = iota
	// KindRow is rows without their message: back from a staged file, or one
	// table's share of a large message. Its Data is an object for each of its
	// Rows, routed and redacted already.
	KindRow
	// KindLetter is a dead letter, whose Data is the payload.
	KindLetter
	// KindChange is an encoded row of the change log.
	KindChange
)

// Item is something that has yet to be written. It holds the message rather
// than its rows, so that it can be fitted again to whatever the table has become.
type Item struct {
	message.Message
	Kind Kind
	// Rows are the positions in the message that are meant, in order; nil is all.
	Rows []int32
	// Count is the number of rows meant. It is set on a Leftover.
	Count int
	// Route is the routing value of a KindRow.
	Route  string
	Letter *Letter
	// Ticket lets the source know when the message is done with. It passes to every Leftover.
	Ticket uint64

	inflated int // bytes that decoding adds to Data; set on a Leftover
}

// Size returns roughly the bytes that the item takes.
func (it *Item) Size() int {
	size := 100 + len(it.Data) + 4*len(it.Rows)
	for key, value := range it.Attributes {
		size += len(key) + len(value)
	}
	if it.Letter != nil {
		for _, detail := range it.Letter.Details {
			size += 3 + len(detail)
		}
	}
	return size
}

// Weight is Size with the work that a small body can hide: gzip, and many rows.
func (it *Item) Weight() int { return it.Size() + it.inflated + 32*max(it.Count-1, 0) }

// Letter is why an item is dead.
type Letter struct {
	Time   time.Time      `json:"time"`
	Reason message.Reason `json:"reason"`
	Table  string         `json:"table"`
	// Details has an entry for each of the item's Rows, or one for the whole message.
	Details []string `json:"details"`
	// OfRow means that the payload is a row and not the message.
	OfRow bool `json:"of_row,omitempty"`
	// Shared sends the payload to Cloud Storage, as it would be repeated in too many rows.
	Shared bool `json:"shared,omitempty"`
	// URI is set once the payload is in Cloud Storage. The item's Data is then only the preview.
	URI string `json:"uri,omitempty"`
}

// Why says what an item waits for.
type Why uint8

// The things to wait for.
const (
	// NeedsChange is a table or a column that does not exist yet.
	NeedsChange Why = iota
	// Waiting is BigQuery's lag, or the next staged file.
	Waiting
	// Failed is the end of an outage, a quota or a missing permission.
	Failed
)

// Leftover is an item that a Writer did not write.
type Leftover struct {
	Item
	Why Why
	// Lane is the routing value of the item's table; it is empty for table_id and for the fixed tables.
	Lane string
	// Table names that table.
	Table string
	// Unread means that the table's schema was not at hand, so the item has not been fitted.
	Unread bool
}

// Fixed reports whether the item is for the dead letters or the change log.
func (it *Item) Fixed() bool { return it.Kind >= KindLetter }
