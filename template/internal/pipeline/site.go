package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/driftsink/driftsink/template/internal/catalog"
	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/sink"
)

// site is a job's presence in one process, which all its DoFn instances share.
type site struct {
	worker *deliver.Worker
	// run is nil on Dataflow, and its methods allow for that.
	run *Run
	// handedOn picks the shard. It starts at random, so that workers differ.
	handedOn atomic.Int64
	period   time.Duration // of loads; zero for the other methods
	// firings bounds the bytes that timers hold at once: Dataflow fires many keys together.
	firings *semaphore.Weighted
}

var sites = struct {
	sync.Mutex
	byJob map[string]*site
}{byJob: map[string]*site{}}

func newSite(job Job, worker *deliver.Worker, run *Run) *site {
	s := &site{worker: worker, run: run, firings: semaphore.NewWeighted(8 * firingBytes)}
	if job.Method == sink.FileLoads {
		s.period = job.TriggeringFrequency
	}
	s.handedOn.Store(rand.Int64N(shards) * shardBytes)
	return s
}

// siteOf returns a job's site, and on Dataflow makes it at the first call. An
// error fails the bundle, which Dataflow tries again with nothing acknowledged.
func siteOf(ctx context.Context, job Job) (*site, error) {
	key := job.RunID
	if key == "" {
		text, err := json.Marshal(job)
		if err != nil {
			return nil, fmt.Errorf("identify the job: %w", err)
		}
		key = string(text)
	}
	sites.Lock()
	defer sites.Unlock()
	if s := sites.byJob[key]; s != nil {
		return s, nil
	}
	// The site outlives the bundle that makes it.
	lasting := context.Background()
	clients := gcp.New(gcp.EndpointsFromEnv())
	worker, err := deliver.NewWorker(lasting, clients, job.Config, job.Method)
	if err != nil {
		_ = clients.Close() // The first error is the one to report.
		return nil, err
	}
	if err := worker.Catalog.Prepare(ctx); err != nil {
		slog.Warn("cannot prepare the tables yet; each is tried again when it is needed", "error", err.Error())
	}
	go worker.Watch(lasting)
	sites.byJob[key] = newSite(job, worker, nil)
	return sites.byJob[key], nil
}

// prepare readies the tables, riding out outages and missing permissions as a running job would.
func prepare(ctx context.Context, tables *catalog.Catalog) error {
	for attempt := 0; ; attempt++ {
		err := tables.Prepare(ctx)
		class := retry.Classify(err)
		if _, unfit := errors.AsType[*catalog.UnfitError](err); err == nil || unfit || class == retry.NotFound || class == retry.Invalid {
			return err
		}
		if attempt > 0 || class == retry.Denied {
			slog.Warn("stalled: cannot prepare the tables; backing off", "cause", class.String(), "error", err.Error())
		}
		if retry.Sleep(ctx, retry.Delay(class, attempt)) != nil {
			return err
		}
	}
}
