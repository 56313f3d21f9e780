package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
)

func init() {
	register.DoFn4x1[context.Context, *arrival, func(string, []byte), func(string, []byte), error](&fitFn{})
}

// finishTimeout bounds the last write of a bundle, which blocks the worker's
// control loop. Rows that miss it go to the wait step.
const finishTimeout = 5 * time.Second

// fitFn is the first stage. It writes the rows that fit, and hands on the rest.
type fitFn struct {
	Job Job

	site    *site
	writer  *deliver.Writer
	tickets []uint64 // of the messages since the last flush
}

func (f *fitFn) Setup(ctx context.Context) (err error) {
	f.site, err = siteOf(ctx, f.Job)
	return err
}

// StartBundle drops what a failed bundle left, since its messages come again.
func (f *fitFn) StartBundle(context.Context, func(string, []byte), func(string, []byte)) {
	if f.writer == nil || len(f.tickets) > 0 {
		f.writer, f.tickets = f.site.worker.NewWriter(deliver.Reader, f.Job.Method), nil
	}
}

func (f *fitFn) ProcessElement(ctx context.Context, a *arrival, toEvolve, toWait func(string, []byte)) error {
	breaker := f.site.worker.Breaker
	if !a.pause {
		// What this bundle holds is written before it waits, or it could wait for itself.
		if len(f.tickets) == 0 {
			if err := breaker.Wait(ctx); err != nil {
				return err
			}
		}
		f.writer.AddMessage(ctx, a.item)
		f.tickets = append(f.tickets, a.item.Ticket)
		if !f.writer.Full() && !f.writer.Suspect() {
			return nil
		}
	}
	left := f.writer.Flush(ctx)
	// Whatever leaves this stage has left Pub/Sub. So while the breaker is
	// open, failed rows are retried here, and nothing more is read.
	for again := f.takeAgain(&left); len(again) > 0; again = f.takeAgain(&left) {
		f.site.report(ctx, f.writer.TakeCounts())
		if err := breaker.Wait(ctx); err != nil {
			return err
		}
		left = append(left, f.retry(ctx, again)...)
	}
	f.handOn(ctx, left, toEvolve, toWait)
	return nil
}

// takeAgain takes out the leftovers that this stage must not hand on.
func (f *fitFn) takeAgain(left *[]deliver.Leftover) (again []deliver.Leftover) {
	open := f.site.worker.Breaker.Open()
	*left = slices.DeleteFunc(*left, func(o deliver.Leftover) bool {
		taken := o.Why == deliver.Failed && open || f.writer.Overdue(&o)
		if taken {
			again = append(again, o)
		}
		return taken
	})
	return again
}

// retry changes a schema only for overdue rows; others must join the sample.
func (f *fitFn) retry(ctx context.Context, again []deliver.Leftover) []deliver.Leftover {
	var overdue []deliver.Item
	for i := range again {
		if again[i].Why == deliver.NeedsChange {
			overdue = append(overdue, again[i].Item)
		} else {
			f.writer.Add(ctx, again[i].Item)
		}
	}
	left := f.writer.Flush(ctx)
	for _, o := range f.writer.Write(ctx, overdue) {
		o.Why = max(o.Why, deliver.Waiting)
		left = append(left, o)
	}
	return left
}

func (f *fitFn) FinishBundle(ctx context.Context, toEvolve, toWait func(string, []byte)) {
	if len(f.tickets) == 0 {
		return
	}
	short, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	f.handOn(ctx, f.writer.Flush(short), toEvolve, toWait)
}

func (f *fitFn) handOn(ctx context.Context, left []deliver.Leftover, toEvolve, toWait func(string, []byte)) {
	needy, waiting := f.site.packerTo(stageEvolve, toEvolve), f.site.packerTo(stageWait, toWait)
	for i := range left {
		o := &left[i]
		f.site.worker.Breaker.Park(o)
		// Rows of a table that could not be read may belong to its sample.
		if o.Why == deliver.NeedsChange || o.Unread {
			needy.add(o.Lane, o.Item)
		} else {
			waiting.add(o.Lane, o.Item)
		}
	}
	needy.flush()
	waiting.flush()
	f.site.report(ctx, f.writer.TakeCounts())
	f.site.run.release(f.tickets...)
	f.site.run.finished(stageFit, len(f.tickets))
	f.tickets = f.tickets[:0]
}
