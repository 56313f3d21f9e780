package deliver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftsink/driftsink/template/internal/catalog"
	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/route"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/sink"
	"github.com/driftsink/driftsink/template/internal/sink/inserts"
	"github.com/driftsink/driftsink/template/internal/sink/loads"
	"github.com/driftsink/driftsink/template/internal/sink/storagewrite"
)

// Worker is what the Writers of one job in one process share: clients, sinks,
// schemas and the Breaker. It is safe for concurrent use.
type Worker struct {
	Config  *config.Config
	Catalog *catalog.Catalog
	Breaker *Breaker

	clients *gcp.Clients
	hashKey []byte
	sinks   map[sink.Method]sink.Sink
	stager  *loads.Stager
	loader  *loads.Loader
	targets sync.Map // targetKey to *target: one per table and format
}

type targetKey struct {
	table  string
	format row.Format
}

// target is a table's newest schema that a Writer has used.
type target struct {
	*row.Target
	// neededSince is when a row first needed a change to this schema, in Unix seconds.
	neededSince atomic.Int64
	refreshing  atomic.Bool
}

// NewWorker prepares to write by a method. Its only call to a service reads the hash key.
func NewWorker(ctx context.Context, clients *gcp.Clients, cfg *config.Config, method sink.Method) (*Worker, error) {
	w := &Worker{
		Config: cfg, Catalog: catalog.New(clients, cfg), Breaker: newBreaker(cfg.Routing != nil),
		clients: clients, sinks: map[sink.Method]sink.Sink{},
	}
	var err error
	if w.hashKey, err = cfg.ReadHashKey(ctx, clients); err != nil {
		return nil, err
	}
	if w.sinks[sink.StreamingInserts], err = inserts.New(clients); err != nil {
		return nil, err
	}
	switch method {
	case sink.StorageWriteAPI:
		w.sinks[method], err = storagewrite.New(clients, cfg.BigQuery.ProjectID)
	case sink.FileLoads:
		err = w.prepareLoads()
	case sink.StreamingInserts:
	}
	if err != nil {
		return nil, fmt.Errorf("prepare %s: %w", method, err)
	}
	return w, nil
}

func (w *Worker) prepareLoads() (err error) {
	if w.stager, err = loads.NewStager(w.clients, w.Config.TempLocation); err != nil {
		return err
	}
	if w.loader, err = loads.NewLoader(w.clients, w.stager); err != nil {
		return err
	}
	w.sinks[sink.FileLoads], err = loads.New(w.clients, loads.Options{TempLocation: w.Config.TempLocation})
	return err
}

// Close closes the sinks, but not the clients.
func (w *Worker) Close() error {
	var errs []error
	for _, s := range w.sinks {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}

// TableName returns the name of a routing value's own table.
func (w *Worker) TableName(value string) string {
	return route.TableName(w.Config.BigQuery.TableID, value)
}

func (w *Worker) target(table *schema.Table, format row.Format) *target {
	key := targetKey{table.Name, format}
	if known, ok := w.targets.Load(key); ok {
		if t, ok := known.(*target); ok && t.Table == table {
			return t
		}
	}
	t := &target{Target: row.NewTarget(table, format)}
	w.targets.Store(key, t)
	return t
}

// refresh reads a table again unless its copy is younger than maxAge, and gives up after readTimeout.
func (w *Worker) refresh(ctx context.Context, value string, maxAge time.Duration) (*schema.Table, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return w.Catalog.Refresh(ctx, value, maxAge)
}

// refreshSoon reads a table again for the batches to come, without holding up this one.
func (w *Worker) refreshSoon(value string, t *target) {
	if !t.refreshing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer t.refreshing.Store(false)
		_, _ = w.refresh(context.Background(), value, staleAfter) // The next refusal tries again.
	}()
}

// overdue notes that rows need a change, and reports whether they have for longer than patience.
func (t *target) overdue(patience time.Duration) bool {
	now := time.Now().Unix()
	t.neededSince.CompareAndSwap(0, now)
	return time.Duration(now-t.neededSince.Load())*time.Second > patience
}
