// Package plan works out what messages would do to their tables, with the
// pipeline's own routing, fitting and planning. It writes to no service, and
// its memory does not grow with the input.
package plan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unsafe"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/input"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/row"
)

// TableKey starts each row of a routed plan, and names the row's table. No
// column can have this name, as BigQuery reserves its prefix.
const TableKey = "_table_name"

// outputBytes is how many bytes of rows are written at once.
const outputBytes = 64 << 10

// Options are the settings of a Planner.
type Options struct {
	Config  *config.Config
	HashKey []byte
	// Present gives the tables as they are; nil means that none exists.
	Present Present
	// Attributes are given to every message.
	Attributes map[string]string
	// Rows, if set, gets each row as a line of JSON.
	Rows io.Writer
	// OnLetter, if set, is told of each dead letter.
	OnLetter func(Letter)
}

// Planner takes messages in order. It is not safe for concurrent use.
type Planner struct {
	options Options
	router  *deliver.Router
	encoder row.Encoder
	tables  *tables
	report  Report

	// current is the message being added. Its ID lies in id, so it is copied if the message is held.
	current message.Message
	id      []byte
	queue   queue
	batch   row.Batch
	named   []byte // a row with TableKey
	failure error  // of Options.Rows
}

// New returns a Planner. It reads table_id's table.
func New(ctx context.Context, o Options) (*Planner, error) {
	tables, err := newTables(ctx, o.Config, o.Present)
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC().Truncate(time.Second)
	return &Planner{
		options: o, router: deliver.NewRouter(o.Config, o.HashKey), tables: tables,
		encoder: row.Encoder{Now: func() time.Time { return now }},
		current: message.Message{PublishTime: now, Attributes: o.Attributes},
	}, nil
}

// Read adds the messages of one file.
func (p *Planner) Read(ctx context.Context, r *input.Reader) error {
	for {
		m, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = p.Add(ctx, Place{r.Name(), m.Line}, m.Data)
		}
		if err != nil {
			return err
		}
	}
}

// Add takes one message, and does not keep its data. Its id is its number, from 1.
func (p *Planner) Add(ctx context.Context, at Place, data []byte) error {
	p.report.Messages++
	p.id = strconv.AppendInt(p.id[:0], p.report.Messages, 10)
	// A string of its own would be the only allocation for a message that fits.
	p.current.ID, p.current.Data = unsafe.String(&p.id[0], len(p.id)), data
	if value, ok := p.router.Direct(&p.current); ok && p.queue.empty() {
		t, err := p.tables.of(ctx, value)
		if err != nil {
			return err
		}
		if start := len(p.batch.Data); p.encoder.AppendMessage(&p.batch, t.target, &p.current) {
			p.appended(t, start)
			return p.failure
		}
	}
	if err := p.addObjects(ctx, at); err != nil {
		return err
	}
	if p.queue.due() {
		return p.release(false)
	}
	return p.failure
}

// addObjects is the way of any message that is not one plain object that fits.
func (p *Planner) addObjects(ctx context.Context, at Place) error {
	body, fault := message.Decode(p.current.Data)
	t, err := p.tables.main, error(nil)
	if fault != nil {
		t, err = p.tables.of(ctx, p.router.ByAttribute(&p.current))
	} else if body.Count > 1 {
		t, fault, err = p.oversized(ctx, body)
	}
	if err != nil {
		return err
	}
	if fault != nil {
		p.post(Letter{Place: at, Table: t.Name, Index: -1, Fault: *fault})
		return nil
	}
	if body.Count == 0 {
		p.report.EmptyMessages++
	}
	// Only a message that is held needs its own copy of this.
	local := source{at: at, number: p.report.Messages, objects: body.Count, open: body.Count}
	var kept *source
	for index, data := range body.Objects() {
		value, object := p.router.Route(&p.current, data)
		if t, err = p.tables.of(ctx, value); err != nil {
			return err
		}
		from := &local
		if kept != nil {
			from = kept
		}
		// A missing table takes no row, so trying it keeps the order, and keeps dead letters out of its sample.
		if (p.queue.empty() || t.target.Table.Missing) && p.fit(t, from, &p.current, index, object) {
			continue
		}
		if kept == nil {
			kept = new(local)
		}
		p.hold(t, kept, index, object)
	}
	return nil
}

// oversized finds a row that is too large before any other is written, as a message is all or nothing.
func (p *Planner) oversized(ctx context.Context, body message.Body) (*Table, *message.Fault, error) {
	for index, data := range body.Objects() {
		if !row.MayBeTooLarge(data) {
			continue
		}
		value, object := p.router.Route(&p.current, data)
		t, err := p.tables.of(ctx, value)
		if err != nil {
			return nil, nil, err
		}
		if fault := p.encoder.TooLarge(t.target, &p.current, index, object); fault != nil {
			return t, fault, nil
		}
	}
	return nil, nil, nil
}

// fit makes an object a row or a dead letter. It returns false if the table must change first.
func (p *Planner) fit(t *Table, from *source, m *message.Message, index int, object []byte) bool {
	start := len(p.batch.Data)
	switch outcome := p.encoder.Append(&p.batch, t.target, m, index, object); {
	case outcome.Fault != nil:
		from.dead = append(from.dead, Letter{Place: from.at, Table: t.Name, Index: index, Fault: *outcome.Fault})
	case outcome.NeedsChange:
		return false
	default:
		if outcome.Overflow > 0 {
			t.Overflow += int64(outcome.Overflow)
			t.OverflowAt = withExample(t.OverflowAt, from.at)
		}
		p.appended(t, start)
	}
	if from.open--; from.open == 0 {
		for _, letter := range from.letters() {
			p.post(letter)
		}
	}
	return true
}

func (p *Planner) post(letter Letter) {
	p.report.add(letter)
	if p.options.OnLetter != nil {
		p.options.OnLetter(letter)
	}
}

// appended counts the row that the batch has from start on.
func (p *Planner) appended(t *Table, start int) {
	t.Rows++
	if p.options.Rows != nil && p.options.Config.Routing != nil {
		p.named = append(append(p.named[:0], t.opening...), p.batch.Data[start+1:]...)
		p.batch.Data = append(p.batch.Data[:start], p.named...)
	}
	if len(p.batch.Data) >= outputBytes {
		_ = p.Flush() // The failure is kept.
	}
}

// Flush writes the rows that are ready. Those that wait for a sample or a change are not.
func (p *Planner) Flush() error {
	if p.options.Rows != nil && p.failure == nil && len(p.batch.Data) > 0 {
		if _, err := p.options.Rows.Write(p.batch.Data); err != nil {
			p.failure = fmt.Errorf("write the rows: %w", err)
		}
	}
	p.batch.Reset()
	return p.failure
}

// Finish ends the samples, writes the last rows and returns the plan.
func (p *Planner) Finish() (*Report, error) {
	if err := p.release(true); err != nil {
		return nil, err
	}
	p.report.Tables = p.tables.all
	return &p.report, p.Flush()
}
