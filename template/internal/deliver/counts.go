package deliver

import (
	"time"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// Change is a column that was added to a table.
type Change struct {
	Table string
	schema.Addition
}

// Counts is what has been done. Rows and dead letters count once they are in their tables.
type Counts struct {
	Messages, EmptyMessages int64
	Rows, OverflowValues    int64
	// Retries counts rows, or load jobs, that were refused or failed and will be sent again.
	Retries     int64
	RowsByTable map[string]int64
	DeadLetters map[string]int64 // by reason
	// Changes leaves out the metadata columns.
	Changes []Change
	// Delays has, for each batch written, how long ago its oldest message was published.
	Delays []time.Duration
}

func (c *Counts) wrote(table string, rows int64, oldest time.Time) {
	if rows > 0 {
		c.Rows += rows
		add(&c.RowsByTable, table, rows)
		c.Delays = append(c.Delays, time.Since(oldest))
	}
}

func (c *Counts) buried(reason message.Reason) { add(&c.DeadLetters, string(reason), 1) }

// Add adds other to c, without its Delays.
func (c *Counts) Add(other Counts) {
	c.Messages += other.Messages
	c.EmptyMessages += other.EmptyMessages
	c.Rows += other.Rows
	c.OverflowValues += other.OverflowValues
	c.Retries += other.Retries
	for table, n := range other.RowsByTable {
		add(&c.RowsByTable, table, n)
	}
	for reason, n := range other.DeadLetters {
		add(&c.DeadLetters, reason, n)
	}
	c.Changes = append(c.Changes, other.Changes...)
}

func add(counts *map[string]int64, key string, n int64) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[key] += n
}
