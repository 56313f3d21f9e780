package deliver

import (
	"context"
	"slices"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/sink"
)

// Role says where a Writer works, and so what it does with rows that fit.
type Role uint8

// The roles.
const (
	// Reader sees messages first. It writes, or for FILE_LOADS hands rows on,
	// and leaves schema changes and stalled tables to later stages.
	Reader Role = iota
	// Holder has items that wait. It writes, or for FILE_LOADS stages files.
	Holder
	// Direct writes by every method, with a load job for each batch.
	Direct
)

// A batch is flushed at these sizes, times the number of its tables up to maxScale.
const (
	flushBytes = 2 << 20
	flushRows  = 4000
	maxScale   = 4
	// directLoadScale makes batches worth a load job each.
	directLoadScale = 50
)

// Writer gathers the rows of items into batches and writes them. Every row
// that it is given ends up written, in a dead letter, or among the Leftovers.
// It is not safe for concurrent use.
type Writer struct {
	worker  *Worker
	role    Role
	method  sink.Method
	router  *Router
	encoder row.Encoder

	lanes       []*lane
	byValue     map[string]*lane
	last        *lane // the lane of lastValue
	lastValue   string
	bytes, rows int
	suspect     bool   // something gathered is for a stalled table
	fixed       []Item // dead letters and changes to write
	changes     []Item // rows of the change log for what this Writer added
	left        []*Leftover
	divided     []*entry // whose leftovers may each need only their own objects
	files       staging
	counts      Counts
	divert      func(Item) // takes the dead letters, if set
}

// entry is an item whose rows are under way.
type entry struct {
	Item
	objects int // in the whole message
	left    []*Leftover
	dead    []*Item
	spans   [][]byte // the objects of a KindRow, once one of them is dead
}

// NewWriter returns a Writer for the Worker's method, or for streaming inserts.
func (w *Worker) NewWriter(role Role, method sink.Method) *Writer {
	return &Writer{worker: w, role: role, method: method, router: NewRouter(w.Config, w.hashKey), byValue: map[string]*lane{}}
}

// AddMessage is Add for a message that is seen for the first time, and counts it.
func (w *Writer) AddMessage(ctx context.Context, it Item) {
	w.counts.Messages++
	w.Add(ctx, it)
}

// Add gathers an item's rows. It flushes only within a message that is too big for one batch.
func (w *Writer) Add(ctx context.Context, it Item) {
	if it.Fixed() {
		w.addFixed(it)
		return
	}
	e := &entry{Item: it, objects: 1}
	if value, ok := w.router.Direct(&e.Message); ok && it.Kind == KindMessage && it.Rows == nil {
		if l := w.lane(ctx, value); l.target != nil && w.encoder.AppendMessage(l.batch, l.target.Target, &e.Message) {
			w.gathered(l, e, 0, 0)
			return
		}
	}
	body, fault := message.Decode(it.Data)
	var table string
	if fault == nil && body.Count > 1 && it.Rows == nil {
		table, fault = w.oversized(ctx, e, body)
	} else if fault != nil {
		table = w.lane(ctx, w.router.ByAttribute(&e.Message)).table
	}
	if fault != nil {
		w.bury(e, table, 0, fault)
		w.post(e)
		return
	}
	e.inflated = max(body.Size()-len(it.Data), 0)
	if e.objects = body.Count; body.Count == 0 {
		w.counts.EmptyMessages++
	}
	for object := range w.router.Objects(&e.Item, body) {
		w.addObject(ctx, e, object)
		if body.Count > 1 && w.Full() {
			w.flushRows(ctx, e)
		}
	}
	w.post(e)
}

func (w *Writer) addObject(ctx context.Context, e *entry, object Object) {
	l := w.lane(ctx, object.Route)
	if l.target == nil {
		w.leave(l, e, object.Index, Failed)
		return
	}
	switch outcome := w.encoder.Append(l.batch, l.target.Target, &e.Message, object.Index, object.Data); {
	case outcome.Fault != nil && outcome.Fault.Reason != message.TooLarge && !w.isCurrent(ctx, l):
		w.leave(l, e, object.Index, l.whyOutdated)
	case outcome.Fault != nil:
		w.bury(e, l.table, object.Index, outcome.Fault)
	case outcome.NeedsChange:
		l.needsChange = true
		w.leave(l, e, object.Index, NeedsChange)
	default:
		w.gathered(l, e, object.Index, outcome.Overflow)
	}
}

// oversized looks for a row that is too large before any of its message is
// written, as a message is all or nothing.
func (w *Writer) oversized(ctx context.Context, e *entry, body message.Body) (table string, fault *message.Fault) {
	for index, data := range body.Objects() {
		if !row.MayBeTooLarge(data) {
			continue
		}
		value, redacted := w.router.Route(&e.Message, data)
		if l := w.lane(ctx, value); l.target != nil {
			if fault := w.encoder.TooLarge(l.target.Target, &e.Message, index, redacted); fault != nil {
				return l.table, fault
			}
		}
	}
	return "", nil
}

func (w *Writer) gathered(l *lane, e *entry, index, overflow int) {
	w.bytes += len(l.batch.Row(len(l.rows))) + len(e.Data)/e.objects/4
	w.rows++
	l.rows = append(l.rows, origin{e, int32(index), int32(overflow)})
}

// leave makes a row a leftover, in one item with the others of its message, table and cause.
func (w *Writer) leave(l *lane, e *entry, index int, why Why) {
	i := slices.IndexFunc(e.left, func(o *Leftover) bool { return o.Why == why && o.Lane == l.value })
	if i < 0 {
		o := &Leftover{Item: e.Item, Why: why, Lane: l.value, Table: l.table, Unread: l.target == nil}
		o.Rows, o.Count = nil, 0
		i, e.left, w.left = len(e.left), append(e.left, o), append(w.left, o)
		if i == 0 {
			w.bytes += len(e.Data)
		}
		if i == 0 && e.Kind == KindRow && e.objects > 1 || i == 1 && e.Kind == KindMessage {
			w.divided = append(w.divided, e)
		}
	}
	o := e.left[i]
	if o.Count++; e.objects > 1 || e.Kind == KindRow {
		o.Rows = append(o.Rows, int32(index))
	}
}

// Full reports whether it is time to Flush.
func (w *Writer) Full() bool {
	scale := min(max(len(w.lanes), 1), maxScale)
	if w.role == Direct && w.method == sink.FileLoads {
		scale = directLoadScale
	}
	return w.bytes >= scale*flushBytes || w.rows >= scale*flushRows
}

// Suspect reports whether something gathered is for a stalled table while the
// Breaker is open. A Reader then flushes at once, to find out before it reads more.
func (w *Writer) Suspect() bool { return w.suspect && w.worker.Breaker.Open() }

// Flush writes what was gathered, and returns what it could not.
func (w *Writer) Flush(ctx context.Context) []Leftover {
	w.flushRows(ctx, nil)
	// Staged rows count only once their file is closed. Until then a dead letter could be written twice.
	if !w.stages() {
		w.flushFixed(ctx)
	}
	w.encoder.Trim()
	return w.takeLeft()
}

func (w *Writer) takeLeft() []Leftover {
	for _, e := range w.divided {
		w.divide(e)
	}
	w.divided = nil
	left := make([]Leftover, len(w.left))
	for i, o := range w.left {
		if !o.Fixed() {
			slices.Sort(o.Rows)
		}
		left[i] = *o
	}
	w.left, w.suspect = nil, false
	return left
}

// Write writes items, making the schema changes that they need, and returns what must wait.
func (w *Writer) Write(ctx context.Context, items []Item) []Leftover {
	left := w.writeOnce(ctx, items)
	var needy []Item
	byLane := map[string][]Item{}
	left = slices.DeleteFunc(left, func(o Leftover) bool {
		if o.Why == NeedsChange {
			byLane[o.Lane] = append(byLane[o.Lane], o.Item)
		}
		return o.Why == NeedsChange
	})
	for value, items := range byLane {
		if err := w.evolve(ctx, value, items, stepRefit); err == nil {
			needy = append(needy, items...)
			continue
		}
		for _, it := range items {
			left = append(left, Leftover{Item: it, Why: Failed, Lane: value, Table: w.worker.TableName(value)})
		}
	}
	return append(left, w.writeOnce(ctx, needy)...)
}

func (w *Writer) writeOnce(ctx context.Context, items []Item) (left []Leftover) {
	for _, it := range items {
		if w.Add(ctx, it); w.Full() {
			left = append(left, w.Flush(ctx)...)
		}
	}
	return append(left, w.Flush(ctx)...)
}

// TakeCounts returns what was done since the last call.
func (w *Writer) TakeCounts() Counts {
	counts := w.counts
	w.counts = Counts{}
	return counts
}
