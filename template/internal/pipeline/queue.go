package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/retry"
)

// firingBytes is about the most that one firing of a timer reads.
const firingBytes = 32 << 20

// ledger is the small part of a key's state. It is JSON so that a later
// release, after an update, can read it and add to it.
type ledger struct {
	// The entries are those from Head up to Tail.
	Head int64 `json:"head"`
	Tail int64 `json:"tail"`
	// Items and Bytes are the sums over the chunks among them.
	Items int `json:"items,omitempty"`
	Bytes int `json:"bytes,omitempty"`
	// Due is when there is work to do; zero if no timer is set.
	Due time.Time `json:"due,omitzero"`
	// Idle means that Due only lets more gather, so a run in a hurry need not wait for it.
	Idle bool `json:"idle,omitempty"`
	// Since is when the queue was last empty.
	Since time.Time `json:"since,omitzero"`
	// Misses counts the firings in a row that got nowhere.
	Misses int        `json:"misses,omitempty"`
	Load   loadLedger `json:"load,omitzero"`
}

// queue is a key's state during one callback: entries in order, and one
// timer. The entries are in a map because a bag can only be read whole.
type queue struct {
	ledger
	site  *site
	stage stage

	provider state.Provider
	clock    timers.Provider
	cell     *state.Value[string]
	entries  *state.Map[int64, []byte]
	timer    timers.ProcessingTime
}

func (q *queue) open() error {
	text, ok, err := q.cell.Read(q.provider)
	if err == nil && ok {
		err = json.Unmarshal([]byte(text), &q.ledger)
	}
	if err != nil {
		return fmt.Errorf("read the step's state: %w", err)
	}
	return nil
}

// receive runs the callback of an element that has come through a shuffle.
func (q *queue) receive(callback func(*queue) error) error {
	if err := q.open(); err != nil {
		return err
	}
	if err := callback(q); err != nil {
		return err
	}
	q.site.run.received(q.stage)
	return q.save()
}

// fire runs the callback of the timer, if there is work to do. The timer then
// stays unset unless wake is called, so that a drain can end.
func (q *queue) fire(callback func(*queue) error) error {
	if err := q.open(); err != nil {
		return err
	}
	if q.Idle && time.Now().Before(q.Due) && !q.site.run.hurried(q.stage) {
		q.arm()
		return nil
	}
	q.Due, q.Idle = time.Time{}, false
	weight := int64(min(q.Bytes, firingBytes))
	if !q.site.firings.TryAcquire(weight) {
		q.wakeIn(retry.FirstDelay)
		return q.save()
	}
	defer q.site.firings.Release(weight)
	if err := callback(q); err != nil {
		return err
	}
	return q.save()
}

// save stores the ledger. An empty queue leaves no state, except the time of the last load.
func (q *queue) save() error {
	if q.len() == 0 && q.Due.IsZero() && q.Load.Started.IsZero() {
		return q.cell.Clear(q.provider)
	}
	text, err := json.Marshal(q.ledger)
	if err != nil {
		return err
	}
	return q.cell.Write(q.provider, string(text))
}

func (q *queue) len() int { return int(q.Tail - q.Head) }

func (q *queue) push(entry []byte) error {
	if q.len() == 0 {
		q.Since = time.Now()
	}
	q.Tail++
	q.site.run.queued(q.stage)
	return q.entries.Put(q.provider, q.Tail-1, entry)
}

func (q *queue) get(i int) ([]byte, error) {
	entry, ok, err := q.entries.Get(q.provider, q.Head+int64(i))
	if err == nil && !ok {
		err = fmt.Errorf("entry %d is missing from the step's state", q.Head+int64(i))
	}
	return entry, err
}

func (q *queue) pop(n int) error {
	for range n {
		if err := q.entries.Remove(q.provider, q.Head); err != nil {
			return err
		}
		q.Head++
	}
	q.site.run.finished(q.stage, n)
	return nil
}

// wake makes sure that the timer fires by a time.
func (q *queue) wake(at time.Time, idle bool) {
	if q.Due.IsZero() || at.Before(q.Due) {
		q.Due, q.Idle = at, idle
		q.arm()
	}
}

func (q *queue) wakeIn(d time.Duration) { q.wake(time.Now().Add(d), false) }

// arm never sets the timer for the present, which could fire it within the same bundle.
func (q *queue) arm() {
	wait := max(time.Until(q.Due), 2*time.Millisecond)
	if q.Idle {
		wait = q.site.run.tick(wait)
	}
	q.timer.Set(q.clock, time.Now().Add(wait))
}

func (q *queue) backOff(class retry.Class) {
	q.wakeIn(retry.Delay(class, q.Misses))
	q.Misses++
}

func (q *queue) pushChunk(ctx context.Context, chunk []byte) error {
	info, err := deliver.ReadChunkInfo(chunk)
	if err != nil {
		return err
	}
	q.Items, q.Bytes = q.Items+info.Items, q.Bytes+info.Size
	q.site.reportWaiting(ctx, info.Rows)
	return q.push(chunk)
}

// front is the first chunks of a queue.
type front struct {
	chunks [][]byte
	sizes  []int
	items  []deliver.Item
	deliver.ChunkInfo
}

func (q *queue) front() (f front, err error) {
	for i := 0; i < q.len() && f.Size < firingBytes; i++ {
		chunk, err := q.get(i)
		if err != nil {
			return f, err
		}
		info, err := deliver.ReadChunkInfo(chunk)
		if err != nil {
			return f, err
		}
		if f.items, err = deliver.DecodeChunk(f.items, chunk); err != nil {
			return f, err
		}
		f.chunks, f.sizes = append(f.chunks, chunk), append(f.sizes, info.Size)
		f.Items, f.Rows, f.Size = f.Items+info.Items, f.Rows+info.Rows, f.Size+info.Size
	}
	return f, nil
}

func (q *queue) popFront(ctx context.Context, f front) error {
	q.site.reportWaiting(ctx, -f.Rows)
	q.Items, q.Bytes = q.Items-f.Items, q.Bytes-f.Size
	return q.pop(len(f.chunks))
}
