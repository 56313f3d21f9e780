package deliver

import (
	"context"
	"sync"
	"time"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/sink"
)

const (
	// readTimeout bounds the look-up of a table that is not cached.
	readTimeout = 30 * time.Second
	// probeTimeout is all that a stalled table may cost the tables read along with it.
	probeTimeout = 2 * time.Second
	// staleAfter spaces the schema reads that unknown columns cause.
	staleAfter = time.Second
)

// lane is one table's share of a batch.
type lane struct {
	value, table string
	// target is nil if the table cannot be read or is not to be tried now.
	target      *target
	batch       *row.Batch
	rows        []origin
	probing     bool
	needsChange bool
	// checked means that the table was read again; unless it is current, rows wait for whyOutdated.
	checked, current bool
	whyOutdated      Why
}

// origin says whose a row of a batch is.
type origin struct {
	entry           *entry
	index, overflow int32
}

// batches are shared, as Dataflow keeps hundreds of Writers and few are busy.
var batches = sync.Pool{New: func() any { return new(row.Batch) }}

func (w *Writer) lane(ctx context.Context, value string) *lane {
	if w.last == nil || w.lastValue != value {
		if w.last = w.byValue[value]; w.last == nil {
			w.last = w.openLane(ctx, value)
			w.byValue[value] = w.last
		}
		w.lastValue = value
	}
	return w.last
}

func (w *Writer) openLane(ctx context.Context, value string) *lane {
	breaker := w.worker.Breaker
	l := &lane{value: value, table: w.worker.TableName(value)}
	wait, stalled := breaker.Backoff(l.table)
	l.probing = stalled && w.role == Reader && !breaker.Open()
	var table *schema.Table
	if !l.probing || wait <= 0 {
		table = w.readTable(ctx, l)
	}
	if table != nil && table.Name != l.table {
		return w.lane(ctx, "")
	}
	if table != nil {
		l.target = w.worker.target(table, w.method.Format())
		l.batch, _ = batches.Get().(*row.Batch)
		l.batch.Table = table
	}
	w.suspect = w.suspect || stalled || table == nil
	w.lanes = append(w.lanes, l)
	return l
}

func (w *Writer) readTable(ctx context.Context, l *lane) *schema.Table {
	timeout := readTimeout
	if l.probing {
		timeout = probeTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	table, err := w.worker.Catalog.Table(ctx, l.value)
	if err != nil {
		w.worker.Breaker.fail(l.table, stepRead, err, false, 0)
		return nil
	}
	w.worker.Breaker.pass(l.table, stepRead)
	return table
}

// isCurrent reads a table again before a row dies of its schema, since a user may just have mended that.
func (w *Writer) isCurrent(ctx context.Context, l *lane) bool {
	if !l.checked {
		fresh, err := w.worker.refresh(ctx, l.value, staleAfter)
		l.checked, l.current, l.whyOutdated = true, fresh == l.target.Table, Waiting
		if err != nil {
			l.whyOutdated = Failed
			w.worker.Breaker.fail(l.table, stepRead, err, false, 0)
		}
	}
	return l.current
}

// sent is what became of a lane's batch.
type sent struct {
	refusals []sink.Refusal
	// blame means that the schema is as the rows assumed, so an Invalid row is at fault itself.
	blame bool
}

// flushRows sends all lanes at once, so that a slow table delays no other's
// rows. If it is called in the middle of a message, that is current.
func (w *Writer) flushRows(ctx context.Context, current *entry) {
	results := make([]sent, len(w.lanes))
	var group sync.WaitGroup
	for i, l := range w.lanes {
		if i == len(w.lanes)-1 {
			results[i] = w.send(ctx, l)
		} else {
			group.Go(func() { results[i] = w.send(ctx, l) })
		}
	}
	group.Wait()
	for i, l := range w.lanes {
		if l.batch != nil {
			w.settle(l, results[i], current)
			l.batch.Reset()
			l.batch.Table = nil
			batches.Put(l.batch)
		}
	}
	clear(w.lanes)
	clear(w.byValue)
	w.lanes, w.last, w.bytes, w.rows = w.lanes[:0], nil, 0, 0
}

func (w *Writer) handsOn() bool { return w.method == sink.FileLoads && w.role == Reader }
func (w *Writer) stages() bool  { return w.method == sink.FileLoads && w.role == Holder }

// send touches nothing of the Writer but its staging, as lanes are sent together.
func (w *Writer) send(ctx context.Context, l *lane) (result sent) {
	if w.stages() && len(l.rows) > 0 {
		w.files.write(ctx, w.worker, l)
	}
	if l.probing {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, probeTimeout)
		defer cancel()
	}
	if len(l.rows) > 0 && !w.stages() && !w.handsOn() {
		result.refusals = w.worker.sinks[w.method].Write(ctx, w.worker.Config.Table(l.table), l.batch)
	}
	causes := causesOf(result.refusals)
	if len(l.rows) > 0 {
		w.report(l, causes, len(result.refusals))
	}
	if w.role == Holder && !l.needsChange && l.target != nil {
		w.worker.Breaker.pass(l.table, stepRefit)
	}
	// Another worker or a user may have changed the table. Even a denied
	// write can mean that: the Write API says so of a deleted table.
	switch {
	case causes[sink.Invalid] != nil:
		fresh, err := w.worker.refresh(ctx, l.value, 0)
		result.blame = err == nil && fresh.Keeps(l.target.Table)
	case len(result.refusals) > 0 || l.needsChange && w.role == Reader:
		w.worker.refreshSoon(l.value, l.target)
	}
	return result
}

// causes holds an error for each verdict that was given.
type causes [sink.TooLarge + 1]error

func causesOf(refusals []sink.Refusal) (c causes) {
	for _, refusal := range refusals {
		c[refusal.Verdict] = refusal.Err
	}
	return c
}

func (w *Writer) report(l *lane, c causes, refused int) {
	breaker := w.worker.Breaker
	if err := c[sink.Failed]; err != nil {
		breaker.fail(l.table, stepWrite, err, false, 0)
		return
	}
	breaker.pass(l.table, stepWrite)
	if w.role == Reader {
		return
	}
	if refused < len(l.rows) {
		c[sink.Stale] = nil
	}
	breaker.lag(l.table, c[sink.Stale])
}

// settle counts a lane's written rows, and turns the others into leftovers and dead letters.
func (w *Writer) settle(l *lane, result sent, current *entry) {
	var written int64
	var oldest time.Time
	var buried []*entry
	refusals := result.refusals
	for i, o := range l.rows {
		if len(refusals) == 0 || refusals[0].Row != i {
			if w.handsOn() {
				w.leave(l, o.entry, int(o.index), Waiting)
				continue
			}
			if written++; written == 1 || o.entry.PublishTime.Before(oldest) {
				oldest = o.entry.PublishTime
			}
			w.counts.OverflowValues += int64(o.overflow)
			continue
		}
		refusal := refusals[0]
		refusals = refusals[1:]
		if fault := faultOf(refusal.Verdict, refusal.Err, result.blame); fault != nil {
			w.bury(o.entry, l.table, int(o.index), fault)
			buried = append(buried, o.entry)
			continue
		}
		why := Waiting
		if refusal.Verdict == sink.Failed {
			why = Failed
		}
		w.counts.Retries++
		w.leave(l, o.entry, int(o.index), why)
	}
	for _, e := range buried {
		if e != current {
			w.post(e)
		}
	}
	if !w.stages() {
		w.counts.wrote(l.table, written, oldest)
	}
}

// faultOf returns why a refused row is a dead letter, or nil if it is to be sent again.
func faultOf(verdict sink.Verdict, err error, blame bool) *message.Fault {
	switch {
	case verdict == sink.TooLarge:
		return message.Faultf(message.TooLarge, "%v", err)
	case verdict == sink.Invalid && blame:
		return message.Faultf(message.Rejected, "%v", err)
	default:
		return nil
	}
}
