package catalog

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/route"
)

// RouteLabel is on each table that routing made. Its value stands for the table_id.
const RouteLabel = "driftsink_routed_from"

// errNoRoom is a routed table that other workers left no room for.
var errNoRoom = errors.New("routing.max_tables is reached")

// routes decides which routing values have a table. Nothing is kept of a value
// that has none, so its memory is bounded by max_tables and the dataset's tables.
type routes struct {
	api    api
	config *config.Config
	// reserved has the table names of the values that the config names. They
	// always have room, and the others share what is left.
	reserved map[string]bool
	room     int

	listing lock

	mu      sync.RWMutex
	entries map[string]*entry // by value
	// listed has the dataset's names that routing could give, and whether each takes room.
	listed   map[string]bool
	listedAt time.Time
	failure  error // of the last listing
	failedAt time.Time
	// claimed has the tables that this process has begun to create.
	claimed map[string]bool
	full    bool
}

func newRoutes(a api, cfg *config.Config) *routes {
	r := &routes{
		api: a, config: cfg, listing: newLock(),
		reserved: map[string]bool{}, entries: map[string]*entry{}, claimed: map[string]bool{},
	}
	if cfg.Routing == nil {
		return r
	}
	values := cfg.Routing.Allow
	if len(values) == 0 {
		values = slices.Collect(maps.Keys(cfg.Routing.Overrides))
	}
	for _, value := range values {
		r.reserved[r.name(value)] = true
	}
	r.room = cfg.Routing.MaxTables - len(r.reserved)
	return r
}

func (r *routes) name(value string) string { return route.TableName(r.config.BigQuery.TableID, value) }

// entry returns a value's entry, or nil if it may have no table.
func (r *routes) entry(ctx context.Context, value string) (*entry, error) {
	r.mu.RLock()
	e := r.entries[value]
	r.mu.RUnlock()
	if e != nil {
		return e, nil
	}
	name := r.name(value)
	if !r.reserved[name] && len(r.config.Routing.Allow) > 0 {
		return nil, nil
	}
	r.mu.RLock()
	known, refused := r.listed != nil, r.refuses(name)
	r.mu.RUnlock()
	if refused {
		return nil, nil
	}
	if !known && !r.reserved[name] {
		if err := r.list(ctx, time.Time{}); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[value] == nil && !r.refuses(name) {
		// The value may be part of a message's buffer.
		value = strings.Clone(value)
		r.entries[value] = newEntry(r.config, value)
		r.recount()
	}
	return r.entries[value], nil
}

func (r *routes) refuses(name string) bool {
	_, exists := r.listed[name]
	return r.full && !exists && !r.reserved[name]
}

// waits reports whether an entry has been promised room for a table that nobody has begun to create.
func (r *routes) waits(e *entry) bool {
	_, exists := r.listed[e.ref.Table]
	return !exists && !r.reserved[e.ref.Table] && !r.claimed[e.ref.Table] && !e.diverted.Load()
}

// taken counts the tables that exist or are being created, and take room.
func (r *routes) taken() int {
	n := 0
	for _, counts := range r.listed {
		if counts {
			n++
		}
	}
	for name := range r.claimed {
		if _, exists := r.listed[name]; !exists {
			n++
		}
	}
	return n
}

func (r *routes) recount() {
	n := r.taken()
	for _, e := range r.entries {
		if r.waits(e) {
			n++
		}
	}
	full := r.listed != nil && n >= r.room
	if full && !r.full {
		slog.Warn("routing.max_tables is reached; messages with further values go to table_id's table",
			"table", r.config.Table(r.config.BigQuery.TableID).String(), "max_tables", r.config.Routing.MaxTables)
	}
	r.full = full
}

// claim takes room for a table that is about to be created, by a new listing,
// as other workers create tables too. It returns errNoRoom if there is none left.
func (r *routes) claim(ctx context.Context, e *entry) error {
	name := e.ref.Table
	if r.reserved[name] {
		return nil
	}
	if err := r.list(ctx, time.Now()); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.recount()
	if _, exists := r.listed[name]; !exists && !r.claimed[name] && r.taken() >= r.room {
		delete(r.entries, e.value)
		return errNoRoom
	}
	r.claimed[name] = true
	return nil
}

// list reads the dataset's names, unless a listing started after since.
func (r *routes) list(ctx context.Context, since time.Time) error {
	arrived := time.Now()
	if err := r.listing.acquire(ctx); err != nil {
		return err
	}
	defer r.listing.release()
	if r.listedAt.After(since) {
		return nil
	}
	if r.failedAt.After(arrived) {
		return r.failure
	}
	target := r.config.BigQuery
	started, listed := time.Now(), map[string]bool{}
	owner := route.Label(target.TableID)
	err := r.api.list(ctx, target.ProjectID, target.DatasetID, func(t *bq.TableListTables) {
		name, ours := t.TableReference.TableId, t.Labels[RouteLabel] == owner
		if ours || strings.HasPrefix(name, target.TableID+"_") {
			listed[name] = ours && !r.reserved[name]
		}
	})
	if err != nil {
		if ctx.Err() == nil {
			r.failure, r.failedAt = err, time.Now()
		}
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed, r.listedAt = listed, started
	// From here on the listing counts these, and stops once a user deletes one.
	maps.DeleteFunc(r.claimed, func(name string, _ bool) bool { return listed[name] })
	r.recount()
	return nil
}

// divert says whether a routed table is unfit, and reports whether that is news.
func (r *routes) divert(e *entry, unfit bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.diverted.Swap(unfit) == unfit {
		return false
	}
	r.recount()
	return true
}

// review learns of other workers' tables, and takes back room that was promised
// before cutoff and never used. Workers that each promised the last room to
// other values would otherwise hold it for ever.
func (r *routes) review(ctx context.Context, cutoff time.Time) error {
	r.mu.RLock()
	known := r.listed != nil
	r.mu.RUnlock()
	if !known {
		return nil
	}
	if err := r.list(ctx, time.Now()); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.entries, func(_ string, e *entry) bool { return r.waits(e) && e.made.Before(cutoff) })
	r.recount()
	return nil
}

func (r *routes) all() []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.entries))
}
