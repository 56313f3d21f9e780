package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/subscriber"
)

// Options are the settings of a Run.
type Options struct {
	// Endpoints must be local: Prism is never paired with real credentials.
	Endpoints gcp.Endpoints
	// Hurry, if set, reports whether no message will come before those that
	// were delivered are written. The sample and the next load then do not wait.
	Hurry func() bool
	// Published, if set, is how many messages must have been read before Hurry counts.
	Published func() int64
	// Source replaces the subscription, for benchmarks. The Run stops when it returns.
	Source Source
}

// Totals is what a Run has done so far.
type Totals struct {
	deliver.Counts
	RowsWaiting int64
}

// Run is a job on Prism, in this process.
type Run struct {
	options    Options
	subscriber *subscriber.Subscriber
	arrivals   chan []deliver.Item
	stop       context.CancelFunc
	done       chan struct{}
	err        error
	result     beam.PipelineResult

	read  atomic.Int64
	ended atomic.Bool // nothing more will be read
	// For each stage, the elements on their way to it, and those in its queues.
	inTransit, inQueue [stageCount]atomic.Int64

	mu     sync.Mutex
	totals Totals
}

// Start prepares the tables and starts the job. The context bounds only the
// start; the job runs until Stop. Call Init once before.
func Start(ctx context.Context, job Job, o Options) (*Run, error) {
	if !o.Endpoints.Local() {
		return nil, errors.New("a job runs on Prism only against local services")
	}
	clients := gcp.New(o.Endpoints)
	worker, err := deliver.NewWorker(ctx, clients, job.Config, job.Method)
	if err != nil {
		return nil, errors.Join(err, clients.Close())
	}
	r := &Run{options: o, arrivals: make(chan []deliver.Item, 1), done: make(chan struct{})}
	if err = prepare(ctx, worker.Catalog); err == nil && o.Source == nil {
		err = r.subscribe(clients, job.Config.Subscription)
	}
	if err != nil {
		return nil, errors.Join(err, worker.Close(), clients.Close())
	}
	var reading context.Context
	reading, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(r.done)
		r.err = errors.Join(r.execute(reading, job, worker), worker.Close(), clients.Close())
	}()
	return r, nil
}

func (r *Run) subscribe(clients *gcp.Clients, subscription string) error {
	client, err := clients.Subscriber()
	if err != nil {
		return err
	}
	r.subscriber = subscriber.New(client, subscription)
	r.options.Source = func(ctx context.Context, send func([]deliver.Item)) error {
		return r.subscriber.Read(ctx, func(deliveries []subscriber.Delivery) {
			items := make([]deliver.Item, len(deliveries))
			for i, d := range deliveries {
				items[i].Message, items[i].Ticket = d.Message, d.Ticket
			}
			send(items)
		})
	}
	return nil
}

func (r *Run) execute(reading context.Context, job Job, worker *deliver.Worker) error {
	job.RunID = rand.Text()
	sites.Lock()
	sites.byJob[job.RunID] = newSite(job, worker, r)
	sites.Unlock()
	defer func() {
		sites.Lock()
		defer sites.Unlock()
		delete(sites.byJob, job.RunID)
	}()

	running, finish := context.WithCancel(context.WithoutCancel(reading))
	defer finish()
	var helpers sync.WaitGroup
	var readErr error
	helpers.Go(func() { worker.Watch(running) })
	helpers.Go(func() { readErr = r.feed(reading, running) })
	p, root := beam.NewPipelineWithRoot()
	write(root, job, read(root, job))
	var err error
	if r.result, err = ExecuteOnPrism(running, p); err != nil {
		err = fmt.Errorf("run the pipeline: %w", err)
	} else {
		err = r.ensureTable(running, job, worker)
	}
	r.stop()
	finish()
	if helpers.Wait(); r.subscriber != nil {
		r.subscriber.Close()
	}
	return errors.Join(err, readErr)
}

func (r *Run) feed(reading, running context.Context) error {
	defer close(r.arrivals)
	defer r.ended.Store(true)
	return r.options.Source(reading, func(items []deliver.Item) {
		r.inQueue[stageFit].Add(int64(len(items)))
		r.read.Add(int64(len(items)))
		select {
		case r.arrivals <- items:
		case <-running.Done():
		}
	})
}

// ensureTable leaves a table and its view to query after a run of files that
// gave no row. It does not where an empty table would stay empty.
func (r *Run) ensureTable(ctx context.Context, job Job, worker *deliver.Worker) error {
	policy := job.Config.Rules("").Policy
	if r.options.Hurry == nil || r.Totals().Rows > 0 || policy == schema.Freeze || policy == schema.Reject {
		return nil
	}
	return worker.NewWriter(deliver.Direct, job.Method).Evolve(ctx, "", nil)
}

// Stop ends reading. The job ends once what was read is written.
func (r *Run) Stop() { r.stop() }

// Wait returns when the job has ended.
func (r *Run) Wait() error {
	<-r.done
	return r.err
}

// Totals returns what has been done so far.
func (r *Run) Totals() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	totals := Totals{RowsWaiting: r.totals.RowsWaiting}
	totals.Add(r.totals.Counts)
	return totals
}
