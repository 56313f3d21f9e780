package pipeline

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/sink"
)

func init() {
	register.DoFn6x1[context.Context, state.Provider, timers.Provider, string, []byte, func(string, []byte), error](&waitFn{})
}

const (
	// firingTimeout bounds all the calls of one firing.
	firingTimeout = 5 * time.Minute
	// maxStraggle is how long after a period's end its last chunks are waited for.
	maxStraggle = 2 * time.Second
	// maxLagMisses caps the back-off while rows only wait for BigQuery's lag, at about 3 s.
	maxLagMisses = 5
)

// waitFn holds a shard of a table's rows in state, writes them from its
// timer, and keeps what is refused. For FILE_LOADS it writes them to a file,
// which it emits.
type waitFn struct {
	Job Job
	// Late marks the step after the load, which streams the few rows that come back from one.
	Late bool

	Ledger  state.Value[string]
	Entries state.Map[int64, []byte]
	Timer   timers.ProcessingTime

	site *site
}

func (f *waitFn) Setup(ctx context.Context) (err error) {
	f.site, err = siteOf(ctx, f.Job)
	return err
}

func (f *waitFn) queue(sp state.Provider, tp timers.Provider) *queue {
	q := &queue{site: f.site, stage: stageWait, provider: sp, clock: tp, cell: &f.Ledger, entries: &f.Entries, timer: f.Timer}
	if f.Late {
		q.stage = stageLate
	}
	return q
}

func (f *waitFn) method() sink.Method {
	if f.Late {
		return sink.StreamingInserts
	}
	return f.Job.Method
}

func (f *waitFn) ProcessElement(ctx context.Context, sp state.Provider, tp timers.Provider, key string, chunk []byte, _ func(string, []byte)) error {
	return f.queue(sp, tp).receive(func(q *queue) error {
		err := q.pushChunk(ctx, chunk)
		if q.Misses == 0 {
			f.schedule(q, key)
		}
		return err
	})
}

// schedule stages a file when it is full, or when all shards do, just before a load.
func (f *waitFn) schedule(q *queue, key string) {
	if period := f.Job.TriggeringFrequency; f.method() == sink.FileLoads && key != fixedKey && q.Bytes < firingBytes {
		q.wake(q.Since.Truncate(period).Add(period+min(period/3, maxStraggle)), true)
	} else {
		q.wakeIn(0)
	}
}

func (f *waitFn) OnTimer(ctx context.Context, sp state.Provider, tp timers.Provider, key string, _ timers.Context, emit func(string, []byte)) error {
	return f.queue(sp, tp).fire(func(q *queue) error { return f.write(ctx, q, key, emit) })
}

func (f *waitFn) write(ctx context.Context, q *queue, key string, emit func(string, []byte)) error {
	front, err := q.front()
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, firingTimeout)
	defer cancel()
	writer := f.site.worker.NewWriter(deliver.Holder, f.method())
	left := writer.Write(bounded, front.items)
	staged, letters, failure := writer.Finish(bounded)
	left = append(left, letters...)
	f.site.report(ctx, writer.TakeCounts())
	if failure != nil {
		// The chunks stay, and only the new rows of the change log are not in them.
		left = nil
		for _, it := range writer.TakeChanges() {
			left = append(left, deliver.Leftover{Item: it})
		}
		q.backOff(retry.Classify(failure))
		return f.requeue(ctx, q, left)
	}
	for _, file := range staged {
		file.Ticket = f.site.run.group(front.items)
		text, err := json.Marshal(file)
		if err != nil {
			return err
		}
		f.site.run.sent(stageLoad, 1)
		emit(tableKey(file.Lane), text)
	}
	untried := q.len() > len(front.chunks)
	if err := f.requeue(ctx, q, left); err != nil {
		return err
	}
	if err := q.popFront(ctx, front); err != nil {
		return err
	}
	f.site.run.releaseItems(front.items)
	f.plan(q, key, left, len(left) < len(front.items) && untried)
	return nil
}

func (f *waitFn) requeue(ctx context.Context, q *queue, left []deliver.Leftover) (err error) {
	back := &packer{site: f.site, send: func(_ string, chunk []byte) {
		if err == nil {
			err = q.pushChunk(ctx, chunk)
		}
	}}
	for _, o := range left {
		back.add("", o.Item)
	}
	back.flush()
	return err
}

// plan sets the timer after a firing. It backs off unless that got rows written and more are behind them.
func (f *waitFn) plan(q *queue, key string, left []deliver.Leftover, moving bool) {
	if len(left) == 0 || moving {
		if q.Misses = 0; q.len() > 0 {
			f.schedule(q, key)
		}
		return
	}
	i := slices.IndexFunc(left, func(o deliver.Leftover) bool { return o.Why == deliver.Failed })
	if i < 0 {
		q.Misses = min(q.Misses, maxLagMisses)
		q.backOff(retry.Transient)
		return
	}
	wait, _ := f.site.worker.Breaker.Backoff(left[i].Table)
	q.wakeIn(max(wait, retry.Delay(retry.Transient, q.Misses)))
	q.Misses++
}
