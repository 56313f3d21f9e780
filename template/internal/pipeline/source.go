package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/sink"
)

func init() {
	register.DoFn4x2[context.Context, *endless, []byte, func(*arrival), sdf.ProcessContinuation, error](&sourceFn{})
}

const (
	// idleBundle is how long a bundle waits for its first message.
	idleBundle = 250 * time.Millisecond
	// burstTime ends a busy bundle, since what it hands on is committed only then.
	burstTime = 200 * time.Millisecond
)

// Source is where a Run's messages come from, if not from its subscription.
// It calls send until the context ends or it has no more.
type Source func(ctx context.Context, send func([]deliver.Item)) error

// sourceFn emits what a Run's Source has read. It is a splittable DoFn only
// because nothing else can run for ever and yet end its bundles.
type sourceFn struct {
	Job Job
}

func read(s beam.Scope, job Job) beam.PCollection {
	s = s.Scope("Read")
	return beam.ParDo(s, &sourceFn{job}, beam.Impulse(s))
}

func (*sourceFn) CreateInitialRestriction([]byte) int64 { return 0 }

func (*sourceFn) SplitRestriction(_ []byte, r int64) []int64 { return []int64{r} }

func (*sourceFn) RestrictionSize([]byte, int64) float64 { return 1 }

func (*sourceFn) CreateTracker(int64) *endless { return &endless{} }

func (f *sourceFn) ProcessElement(ctx context.Context, tracker *endless, _ []byte, emit func(*arrival)) (sdf.ProcessContinuation, error) {
	site, err := siteOf(ctx, f.Job)
	if err != nil {
		return sdf.StopProcessing(), err
	}
	if site.run == nil {
		return sdf.StopProcessing(), errors.New("driftsink's own source runs only in the process that started the job")
	}
	tracker.TryClaim(nil)
	if f.burst(site.run, emit) {
		return sdf.ResumeProcessingIn(0), nil
	}
	tracker.end()
	return sdf.StopProcessing(), nil
}

// burst emits the messages at hand, and reports whether more may come.
func (f *sourceFn) burst(run *Run, emit func(*arrival)) bool {
	var items []deliver.Item
	open := true
	if f.Job.Method == sink.FileLoads && !f.Job.AckEarly {
		run.letStageCatchUp()
	}
	select {
	case items, open = <-run.arrivals:
	case <-time.After(idleBundle):
	}
	for end := time.Now().Add(burstTime); len(items) > 0; {
		arrivals := make([]arrival, len(items))
		for i := range items {
			if arrivals[i].item = items[i]; f.Job.AckEarly {
				arrivals[i].item.Ticket = 0
			}
			if emit(&arrivals[i]); f.Job.AckEarly {
				run.release(items[i].Ticket)
			}
		}
		if items = nil; time.Now().Before(end) {
			select {
			case items, open = <-run.arrivals:
			default:
			}
		}
		if len(items) == 0 && !f.Job.AckEarly {
			emit(&arrival{pause: true})
		}
	}
	return open
}

// endless is a restriction tracker with nothing to track: Pub/Sub keeps the
// position. It can be checkpointed, but not split.
type endless struct {
	mu   sync.Mutex
	done bool
}

func (t *endless) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done = true
}

func (t *endless) IsDone() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done
}

func (t *endless) TrySplit(fraction float64) (primary, residual any, err error) {
	if fraction > 0 || t.IsDone() {
		return int64(0), nil, nil
	}
	t.end()
	return int64(0), int64(0), nil
}

func (t *endless) TryClaim(any) bool                    { return !t.IsDone() }
func (*endless) GetError() error                        { return nil }
func (*endless) GetProgress() (done, remaining float64) { return 0, 1 }
func (*endless) GetRestriction() any                    { return int64(0) }
func (t *endless) IsBounded() bool                      { return t.IsDone() }
