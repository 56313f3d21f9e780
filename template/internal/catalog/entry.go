package catalog

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/route"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// entry is what the process knows of one table. Entries share no lock, so one
// slow table does not hold up another.
type entry struct {
	value string
	ref   gcp.TableRef
	rules schema.Rules
	// owner is the value of RouteLabel on a routed table; empty for table_id's.
	owner string
	made  time.Time

	// usable is what callers get. It is nil until the view has been checked,
	// and never a table without its metadata columns.
	usable atomic.Pointer[schema.Table]
	// diverted marks a routed table that is unfit.
	diverted atomic.Bool
	// viewOf is the version of the table that the view is known to match.
	viewOf atomic.Pointer[schema.Table]

	// calling is held for one read or write of the table, so that snapshots are stored in order.
	calling lock
	// changing is held from a plan to its patch, and saving while the view is checked.
	changing, saving lock

	// doubtful is a change that got no reply. It belongs to the holder of changing.
	doubtful schema.Change
	// viewCompared is set once the view's SQL was found right. It belongs to the holder of saving.
	viewCompared bool
	// watched is when Watch last looked. It belongs to Watch.
	watched time.Time

	mu       sync.Mutex
	snapshot snapshot
	failure  error // of the last read
	failedAt time.Time
}

// snapshot is one reading of a table.
type snapshot struct {
	table *schema.Table
	etag  string
	at    time.Time // when the call started
}

func newEntry(cfg *config.Config, value string) *entry {
	e := &entry{
		value: value, ref: cfg.Table(route.TableName(cfg.BigQuery.TableID, value)), rules: cfg.Rules(value),
		made: time.Now(), calling: newLock(), changing: newLock(), saving: newLock(),
	}
	if value != "" {
		e.owner = route.Label(cfg.BigQuery.TableID)
	}
	return e
}

func (e *entry) latest() snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.snapshot
}

// open lets callers have the table.
func (e *entry) open() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if lacksMetadata(e.snapshot.table) {
		return fmt.Errorf("table %s lost a metadata column while it was being prepared", e.ref)
	}
	e.usable.Store(e.snapshot.table)
	return nil
}

// store records a table as BigQuery returned it, nil being a missing one.
func (e *entry) store(raw *bq.Table, at time.Time) (snapshot, error) {
	s := snapshot{at: at}
	if raw == nil {
		s.table = schema.NewMissing(e.ref.Table, e.rules)
	} else {
		table, err := parse(e.ref, raw, e.rules)
		if err == nil {
			err = e.checkOwner(raw)
		}
		if err != nil {
			return snapshot{}, err
		}
		s.table, s.etag = table, raw.Etag
	}
	if old := e.latest().table; old != nil && sameSchema(old, s.table) {
		s.table = old
	}
	return e.keep(s), nil
}

func (e *entry) keep(s snapshot) snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.snapshot, e.failure = s, nil
	if e.usable.Load() != nil && !lacksMetadata(s.table) {
		e.usable.Store(s.table)
	}
	return s
}

// checkOwner keeps two routing values from sharing a table.
func (e *entry) checkOwner(raw *bq.Table) error {
	if e.owner == "" {
		return nil
	}
	if owner, ok := raw.Labels[RouteLabel]; ok && owner != e.owner {
		return unfit(e.ref, "its label %s says that another table_id routes to it: remove the label, or change table_id", RouteLabel)
	}
	if raw.TableReference != nil && raw.TableReference.TableId != e.ref.Table {
		return unfit(e.ref, "the dataset ignores letter case, and has table %s: use a case-sensitive dataset", raw.TableReference.TableId)
	}
	return nil
}

func sameSchema(a, b *schema.Table) bool {
	samePartition := a.Partition == nil && b.Partition == nil ||
		a.Partition != nil && b.Partition != nil && a.Partition.Name == b.Partition.Name
	return a.Missing == b.Missing && samePartition && reflect.DeepEqual(a.Fields(), b.Fields())
}

// read returns a snapshot from a call that started after since. Callers that
// wait for one another share its result, or its failure.
func (c *Catalog) read(ctx context.Context, e *entry, since time.Time) (snapshot, error) {
	arrived := time.Now()
	if err := e.calling.acquire(ctx); err != nil {
		return snapshot{}, err
	}
	defer e.calling.release()
	e.mu.Lock()
	last, failure, failedAt := e.snapshot, e.failure, e.failedAt
	e.mu.Unlock()
	if failure != nil && failedAt.After(arrived) {
		return snapshot{}, failure
	}
	if failure == nil && last.at.After(since) {
		return last, nil
	}
	s, err := c.fetch(ctx, e, last)
	if err != nil && ctx.Err() == nil {
		e.mu.Lock()
		e.failure, e.failedAt = err, time.Now()
		e.mu.Unlock()
	}
	return s, err
}

// fetch asks for the ETag first, as a wide schema is megabytes.
func (c *Catalog) fetch(ctx context.Context, e *entry, last snapshot) (snapshot, error) {
	started := time.Now()
	if last.etag != "" {
		raw, err := c.api.get(ctx, e.ref, "etag")
		switch {
		case err != nil:
			return snapshot{}, err
		case raw == nil:
			return e.store(nil, started)
		case raw.Etag == last.etag:
			last.at = started
			return e.keep(last), nil
		}
	}
	raw, err := c.api.get(ctx, e.ref)
	if err != nil {
		return snapshot{}, err
	}
	return e.store(raw, started)
}

// lock is a mutex that a caller stops waiting for when its context ends.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) tryAcquire() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

func (l lock) release() { <-l }
