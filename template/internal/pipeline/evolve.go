package pipeline

import (
	"context"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/retry"
)

func init() {
	register.DoFn6x1[context.Context, state.Provider, timers.Provider, string, []byte, func(string, []byte), error](&evolveFn{})
}

// gatherChanges lets the needs of several bundles share a patch.
const gatherChanges = 20 * time.Millisecond

// evolveFn has all of one table's rows that need a change. It gathers the
// sample, makes the change, and passes the chunks on as they are.
type evolveFn struct {
	Job Job

	Ledger  state.Value[string]
	Entries state.Map[int64, []byte]
	Timer   timers.ProcessingTime

	site *site
}

func (f *evolveFn) Setup(ctx context.Context) (err error) {
	f.site, err = siteOf(ctx, f.Job)
	return err
}

func (f *evolveFn) queue(sp state.Provider, tp timers.Provider) *queue {
	return &queue{site: f.site, stage: stageEvolve, provider: sp, clock: tp, cell: &f.Ledger, entries: &f.Entries, timer: f.Timer}
}

func (f *evolveFn) ProcessElement(ctx context.Context, sp state.Provider, tp timers.Provider, _ string, chunk []byte, _ func(string, []byte)) error {
	return f.queue(sp, tp).receive(func(q *queue) error {
		if err := q.pushChunk(ctx, chunk); err != nil {
			return err
		}
		if q.Due.IsZero() || q.Idle && f.sampled(q) {
			q.wakeIn(gatherChanges)
		}
		return nil
	})
}

func (f *evolveFn) sampled(q *queue) bool {
	return q.Items >= f.Job.Config.SampleSize || q.Bytes >= firingBytes
}

func (f *evolveFn) OnTimer(ctx context.Context, sp state.Provider, tp timers.Provider, key string, _ timers.Context, emit func(string, []byte)) error {
	return f.queue(sp, tp).fire(func(q *queue) error { return f.evolve(ctx, q, laneOf(key), emit) })
}

func (f *evolveFn) evolve(ctx context.Context, q *queue, lane string, emit func(string, []byte)) error {
	writer := f.site.worker.NewWriter(deliver.Holder, f.Job.Method)
	if end := q.Since.Add(time.Duration(f.Job.Config.SampleWait)); !f.sampled(q) && time.Now().Before(end) && !f.site.run.hurried(stageEvolve) {
		missing, err := writer.Missing(ctx, lane)
		if err != nil {
			q.backOff(retry.Classify(err))
			return nil
		}
		if missing {
			q.wake(end, true)
			return nil
		}
	}
	front, err := q.front()
	if err != nil {
		return err
	}
	failure := writer.Evolve(ctx, lane, front.items)
	changes := f.site.packerTo(stageWait, emit)
	for _, it := range writer.TakeChanges() {
		changes.add("", it)
	}
	changes.flush()
	f.site.report(ctx, writer.TakeCounts())
	if failure != nil {
		q.backOff(retry.Classify(failure))
		return nil
	}
	for i, chunk := range front.chunks {
		changes.send(f.site.shardKey(lane, front.sizes[i]), chunk)
	}
	if q.Misses = 0; q.len() > len(front.chunks) {
		q.wakeIn(0)
	}
	return q.popFront(ctx, front)
}
