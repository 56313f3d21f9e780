package plan

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strconv"
)

const (
	// batchObjects wait for one change, as rebuilding a schema costs as much as many rows.
	batchObjects = 1000
	// maxQueued is how many bytes wait. Past it, tables whose samples are
	// incomplete step aside, and their rows come later than the others'.
	maxQueued = 16 << 20
	// maxSampled cuts all samples short, as schema_sample_wait would.
	maxSampled = 256 << 20
	// heldCost is roughly the bytes that an object takes beside its text.
	heldCost = 160
)

// source is a message whose objects are being fitted.
type source struct {
	at      Place
	number  int64
	objects int
	open    int // objects that are neither rows nor dead letters yet
	dead    []Letter
}

// letters gives one dead letter for the message if all its rows died of one cause, else one a row.
func (s *source) letters() []Letter {
	if len(s.dead) < s.objects || slices.ContainsFunc(s.dead, func(l Letter) bool { return l.Reason != s.dead[0].Reason || l.Table != s.dead[0].Table }) {
		return s.dead
	}
	s.dead[0].Index = -1
	return s.dead[:1]
}

// held is a routed and redacted object that waits for a change, or behind one that does.
type held struct {
	table *Table
	from  *source
	index int
	data  []byte
	// sampled marks an object of the messages that a missing table is made from.
	sampled bool
}

// queue holds objects in input order.
type queue struct {
	objects []held
	bytes   int
	// sampling counts the tables in objects whose samples are incomplete.
	sampling int
	// ripe means that a table can be created.
	ripe bool
	// asideBytes is the size of all tables' aside.
	asideBytes int
}

func (q *queue) empty() bool { return len(q.objects) == 0 }

func (q *queue) due() bool {
	return q.bytes >= maxQueued || q.asideBytes >= maxSampled || q.sampling == 0 && (q.ripe || len(q.objects) >= batchObjects)
}

func (q *queue) push(objects ...held) {
	q.objects = append(q.objects, objects...)
	q.bytes += sizeOf(objects...)
}

// recall ends a table's time aside.
func (q *queue) recall(t *Table) {
	q.push(t.aside...)
	q.asideBytes -= sizeOf(t.aside...)
	t.aside = nil
}

func sizeOf(objects ...held) (size int) {
	for _, h := range objects {
		size += heldCost + len(h.data)
	}
	return size
}

func (p *Planner) hold(t *Table, from *source, index int, object []byte) {
	q, h := &p.queue, held{table: t, from: from, index: index, data: bytes.Clone(object)}
	if t.target.Table.Missing && t.lastSampled != from.number && !p.hasSample(t) {
		if t.Sampled == 0 {
			q.sampling++
		}
		t.Sampled, t.lastSampled = t.Sampled+1, from.number
		if q.ripe = q.ripe || p.hasSample(t); p.hasSample(t) && t.aside == nil {
			q.sampling--
		} else if p.hasSample(t) {
			q.recall(t)
		}
	}
	if h.sampled = t.lastSampled == from.number; t.aside == nil {
		q.push(h)
		return
	}
	t.aside, q.asideBytes = append(t.aside, h), q.asideBytes+sizeOf(h)
}

func (p *Planner) hasSample(t *Table) bool { return t.Sampled >= p.options.Config.SampleSize }

// release changes the tables for what is queued, and fits it.
func (p *Planner) release(last bool) error {
	q := &p.queue
	cut := last || q.asideBytes >= maxSampled
	if cut {
		for _, t := range p.tables.all {
			q.recall(t)
		}
	}
	var ready []held
	byTable := map[*Table][]held{}
	for _, h := range q.objects {
		if t := h.table; t.target.Table.Missing && !p.hasSample(t) && !cut {
			t.aside, q.asideBytes = append(t.aside, h), q.asideBytes+sizeOf(h)
		} else {
			ready, byTable[t] = append(ready, h), append(byTable[t], h)
		}
	}
	*q = queue{asideBytes: q.asideBytes}
	for t, objects := range byTable {
		if err := p.prepare(t, objects); err != nil {
			return err
		}
	}
	for _, h := range ready {
		if err := p.settle(h, byTable[h.table]); err != nil {
			return err
		}
		byTable[h.table] = byTable[h.table][1:]
	}
	p.encoder.Trim()
	return p.failure
}

// prepare makes a missing table from its sample alone, and then changes it for the rest.
func (p *Planner) prepare(t *Table, objects []held) error {
	if t.target.Table.Missing {
		n := slices.IndexFunc(objects, func(h held) bool { return !h.sampled })
		if n < 0 {
			n = len(objects)
		}
		if err := t.apply(p.encoder.Plan(t.target, forPlan(objects[:n]))); err != nil {
			return err
		}
		objects = objects[n:]
	}
	return t.apply(p.encoder.Plan(t.target, forPlan(objects)))
}

// settle fits the first of a table's remaining objects. One change is not
// always enough, as a plan is bounded and the limits can shift its columns.
func (p *Planner) settle(h held, remaining []held) error {
	m := p.current
	m.ID = strconv.FormatInt(h.from.number, 10)
	for !p.fit(h.table, h.from, &m, h.index, h.data) {
		change := p.encoder.Plan(h.table.target, forPlan(remaining))
		if len(change) == 0 {
			return fmt.Errorf("%s: the row needs a change to table %s, but none can be planned", h.from.at, h.table.Name)
		}
		if err := h.table.apply(change); err != nil {
			return err
		}
	}
	return nil
}

// forPlan gives each object's place for its message's id, so that an Addition says where it came from.
func forPlan(objects []held) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, h := range objects {
			if !yield(h.from.at.String(), h.data) {
				return
			}
		}
	}
}
