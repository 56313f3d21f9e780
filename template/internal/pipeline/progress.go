package pipeline

import (
	"time"

	"github.com/driftsink/driftsink/template/internal/deliver"
)

// These tell a Run how its work moves through the graph, which shares its
// process. On Dataflow there is no Run, and they do nothing.

// A waiting step looks at intervals whether it should hurry: a stateful DoFn
// is never told that input has ended. It looks seldom while messages flow,
// because Prism spins on a core for as long as a timer is due and its key busy.
const (
	tickPaused  = 50 * time.Millisecond
	tickFlowing = time.Second
)

func (r *Run) tick(wait time.Duration) time.Duration {
	switch {
	case r == nil:
		return wait
	case r.paused():
		return min(wait, tickPaused)
	default:
		return min(wait, tickFlowing)
	}
}

// paused reports whether no message will be read before those at hand are written.
func (r *Run) paused() bool {
	o := &r.options
	return r.ended.Load() || o.Hurry != nil && o.Hurry() && (o.Published == nil || r.read.Load() >= o.Published())
}

// hurried reports whether a stage has all that it will get for now.
func (r *Run) hurried(s stage) bool {
	if r == nil || !r.paused() {
		return false
	}
	for earlier := range s {
		if r.inTransit[earlier].Load() > 0 || r.inQueue[earlier].Load() > 0 {
			return false
		}
	}
	return r.inTransit[s].Load() == 0
}

// letStageCatchUp waits a little for the wait step to take what was sent to
// it, as Prism has no back-pressure between stages.
func (r *Run) letStageCatchUp() {
	for end := time.Now().Add(idleBundle); r.inTransit[stageWait].Load() > 0 && time.Now().Before(end); {
		time.Sleep(2 * time.Millisecond)
	}
}

func (r *Run) sent(s stage, n int64) {
	if r != nil {
		r.inTransit[s].Add(n)
	}
}

func (r *Run) received(s stage) { r.sent(s, -1) }

func (r *Run) queued(s stage) { r.finished(s, -1) }

func (r *Run) finished(s stage, n int) {
	if r != nil {
		r.inQueue[s].Add(int64(-n))
	}
}

func (r *Run) count(c deliver.Counts, waiting int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.Add(c)
	r.totals.RowsWaiting += int64(waiting)
}

func (r *Run) acknowledges() bool { return r != nil && r.subscriber != nil }

func (r *Run) hold(items []deliver.Item) {
	if r.acknowledges() {
		r.subscriber.Hold(ticketsOf(items))
	}
}

func (r *Run) group(items []deliver.Item) uint64 {
	if !r.acknowledges() {
		return 0
	}
	return r.subscriber.Group(ticketsOf(items))
}

func (r *Run) release(tickets ...uint64) {
	if r.acknowledges() {
		r.subscriber.Release(tickets)
	}
}

func (r *Run) releaseItems(items []deliver.Item) {
	if r.acknowledges() {
		r.subscriber.Release(ticketsOf(items))
	}
}

func (r *Run) abandon(ticket uint64) {
	if r.acknowledges() {
		r.subscriber.Abandon(ticket)
	}
}

func ticketsOf(items []deliver.Item) []uint64 {
	tickets := make([]uint64, len(items))
	for i := range items {
		tickets[i] = items[i].Ticket
	}
	return tickets
}
