package replay

import (
	"context"
	"log/slog"
	"slices"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/sink"
)

// A batch is sent at these sizes. It is also the most that a crash can make the next run repeat.
const (
	batchLetters = 2000
	batchBytes   = 16 << 20
	// A load takes one of the table's daily quota, so its batches are larger.
	loadLetters = 200_000
	loadBytes   = 96 << 20
)

// job is one payload, and the dead letters that ask for rows of it.
type job struct {
	item    deliver.Item
	objects int // in the payload
	parts   []part
	// dead has the rows that died again, and waiting those that are yet to be written. Both may hold whole.
	dead     map[int32]message.Fault
	waiting  map[int32]bool
	recorded bool
}

// part is the rows that one dead letter brings.
type part struct {
	origin
	rows []int32
}

type batch struct {
	jobs []*job // an item's Ticket is its place here, from 1
	// byID lets the row letters of one message share its payload.
	byID           map[string]*job
	letters, bytes int
}

func (b *batch) add(j *job, p part) {
	if len(j.parts) == 0 {
		b.jobs, b.bytes = append(b.jobs, j), b.bytes+j.item.Size()
		j.item.Ticket = uint64(len(b.jobs))
		if b.byID == nil {
			b.byID = map[string]*job{}
		}
		if j.item.Kind == deliver.KindMessage {
			b.byID[j.item.ID] = j
		}
	}
	j.parts, j.item.Rows = append(j.parts, p), append(j.item.Rows, p.rows...)
	b.letters++
}

// died takes what would have been a new dead letter.
func (b *batch) died(it deliver.Item) {
	j := b.jobs[it.Ticket-1]
	if j.dead == nil {
		j.dead = map[int32]message.Fault{}
	}
	for i, index := range orWhole(it.Rows) {
		j.dead[index] = message.Fault{Reason: it.Letter.Reason, Detail: it.Letter.Details[i]}
	}
}

func orWhole(rows []int32) []int32 {
	if rows == nil {
		return []int32{whole}
	}
	return rows
}

func (r *run) full() bool {
	b := &r.batch
	if r.options.Method == sink.FileLoads {
		return b.letters >= loadLetters || b.bytes >= loadBytes
	}
	return b.letters >= batchLetters || b.bytes >= batchBytes || r.options.Rate > 0 && float64(b.letters) >= r.options.Rate
}

// send writes the batch, again and again while something is left, and records
// each job as soon as all its rows are written or dead.
func (r *run) send(ctx context.Context) error {
	defer func() { r.batch = batch{} }()
	if r.options.DryRun {
		return nil
	}
	var items []deliver.Item
	for _, j := range r.batch.jobs {
		if slices.Sort(j.item.Rows); j.item.Kind == deliver.KindMessage && len(j.item.Rows) == j.objects {
			j.item.Rows = nil
		}
		items = append(items, j.item)
	}
	for attempt := 0; len(items) > 0; attempt++ {
		items = r.write(ctx, items)
		if err := r.record(ctx, false); err != nil || len(items) == 0 {
			return err
		}
		if attempt%8 == 7 {
			slog.Warn("waiting for BigQuery to take rows; new columns can take minutes", "messages", len(items))
		}
		if stopped := retry.Sleep(ctx, retry.Delay(retry.Transient, attempt)); stopped != nil {
			if err := r.record(ctx, true); err != nil {
				return err
			}
			return stopped
		}
	}
	return nil
}

// write makes one attempt, and returns what is left.
func (r *run) write(ctx context.Context, items []deliver.Item) (left []deliver.Item) {
	ctx, release := outlasting(ctx)
	defer release()
	for _, j := range r.batch.jobs {
		j.waiting = nil
	}
	for _, o := range r.writer.Write(ctx, items) {
		if left = append(left, o.Item); o.Fixed() {
			continue
		}
		j := r.batch.jobs[o.Ticket-1]
		if j.waiting == nil {
			j.waiting = map[int32]bool{}
		}
		for _, index := range orWhole(o.Rows) {
			j.waiting[index] = true
		}
	}
	counts := r.writer.TakeCounts()
	r.result.Columns += len(counts.Changes)
	for table, n := range counts.RowsByTable {
		r.result.Rows[table] += n
	}
	return left
}

// record puts the written rows of finished jobs in the ledger, or with last those of all jobs.
func (r *run) record(ctx context.Context, last bool) error {
	for _, j := range r.batch.jobs {
		if j.recorded || j.waiting != nil && !last {
			continue
		}
		j.recorded = true
		for _, p := range j.parts {
			r.recordPart(j, p)
		}
	}
	return r.ledger.flush(ctx)
}

// recordPart gives a message one entry if this part brought all of it in, and else one to each row that got in.
func (r *run) recordPart(j *job, p part) {
	var written []int32
	var cause *message.Fault
	for _, index := range p.rows {
		fault, dead := j.dead[whole]
		if !dead {
			fault, dead = j.dead[index]
		}
		if dead && cause == nil {
			cause = &fault
		} else if !dead && !j.waiting[whole] && !j.waiting[index] {
			written = append(written, index)
		}
	}
	if cause != nil {
		r.result.Dead.add(string(cause.Reason), j.item.ID, cause.Detail)
	}
	if j.item.Kind == deliver.KindMessage && len(written) == j.objects {
		written = []int32{whole}
	}
	for _, index := range written {
		r.ledger.note(j.item.ID, int64(index), p.origin)
	}
}
