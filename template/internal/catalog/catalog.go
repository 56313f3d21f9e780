// Package catalog keeps a process's copies of its tables' schemas, and makes
// every change to a table or view, under its ETag. It knows nothing of
// messages, rows or Beam: what to add is the caller's plan.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// Catalog is the tables of one job. A table is named by its routing value; ""
// is table_id. A Catalog is safe for concurrent use.
type Catalog struct {
	api    api
	config *config.Config
	main   *entry
	routes *routes
	fixed  []*fixedTable
	// watchEvery is the time between two checks of Watch.
	watchEvery time.Duration
}

// New returns an empty catalog. It calls no service.
func New(clients *gcp.Clients, cfg *config.Config) *Catalog {
	return &Catalog{
		api: api{clients}, config: cfg, main: newEntry(cfg, ""), routes: newRoutes(api{clients}, cfg),
		fixed: fixedTables(cfg), watchEvery: 3 * time.Second,
	}
}

// Prepare readies table_id's table and view, if the table exists, and the dead
// letters and the change log. A definite fault is an *UnfitError.
func (c *Catalog) Prepare(ctx context.Context) error {
	if err := c.settle(ctx, c.main, time.Now()); err != nil {
		return err
	}
	for _, f := range c.fixed {
		if f.onDemand {
			continue
		}
		if err := c.ensure(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// Admit returns the value if it has a table of its own, or may have one, and
// "" if its messages go to table_id's table.
func (c *Catalog) Admit(ctx context.Context, value string) (string, error) {
	if value == "" {
		return "", nil
	}
	e, err := c.admitted(ctx, value)
	if err != nil {
		return "", err
	}
	return e.value, nil
}

// Table returns the cached table that a value's messages go to; it is Missing
// if it is yet to be created. The pointer stays the same while the schema does.
func (c *Catalog) Table(ctx context.Context, value string) (*schema.Table, error) {
	e, err := c.admitted(ctx, value)
	if err != nil {
		return nil, err
	}
	return c.cached(ctx, e)
}

// Refresh is Table, but reads the table again unless the copy is younger than maxAge.
func (c *Catalog) Refresh(ctx context.Context, value string, maxAge time.Duration) (*schema.Table, error) {
	since := time.Now().Add(-maxAge)
	e, err := c.admitted(ctx, value)
	if err != nil {
		return nil, err
	}
	if t, s := e.usable.Load(), e.latest(); t != nil && s.table == t && s.at.After(since) {
		return t, nil
	}
	if err := c.settle(ctx, e, since); c.diverts(e, err) {
		return c.Refresh(ctx, "", maxAge)
	} else if err != nil {
		return nil, err
	}
	return e.usable.Load(), nil
}

// admitted returns the entry that a value's messages go to. Unless that is
// table_id's, it is usable.
func (c *Catalog) admitted(ctx context.Context, value string) (*entry, error) {
	if value == "" || c.config.Routing == nil {
		return c.main, nil
	}
	e, err := c.routes.entry(ctx, value)
	if err != nil {
		return nil, err
	}
	if e == nil || e.diverted.Load() {
		return c.main, nil
	}
	if _, err := c.cached(ctx, e); c.diverts(e, err) {
		return c.main, nil
	} else if err != nil {
		return nil, err
	}
	return e, nil
}

func (c *Catalog) cached(ctx context.Context, e *entry) (*schema.Table, error) {
	if t := e.usable.Load(); t != nil {
		return t, nil
	}
	// Callers that arrive together share a read, but an unfit table is read again until it is mended.
	if err := c.settle(ctx, e, time.Now().Add(-time.Second)); err != nil {
		return nil, err
	}
	return e.usable.Load(), nil
}

// diverts reports whether err means that a routed table cannot be used, and
// if so sends its messages to table_id's table from now on.
func (c *Catalog) diverts(e *entry, err error) bool {
	if e == c.main {
		return false
	}
	if errors.Is(err, errNoRoom) {
		return true
	}
	unfit, ok := errors.AsType[*UnfitError](err)
	if ok && c.routes.divert(e, true) {
		slog.Error("a routed table cannot be used; its messages go to table_id's table",
			"table", e.ref.String(), "error", unfit.Error())
	}
	return ok
}

// settle makes an entry usable, from a read that started after since. Once it
// is usable, a view that cannot be saved no longer holds up its rows.
func (c *Catalog) settle(ctx context.Context, e *entry, since time.Time) error {
	s, err := c.read(ctx, e, since)
	if err != nil {
		return err
	}
	first := e.usable.Load() == nil
	if lacksMetadata(s.table) {
		// A launch that must fail leaves the user's table as it was.
		if first {
			if _, err := c.api.ownView(ctx, e.ref); err != nil {
				return err
			}
		}
		if _, err := c.change(ctx, e, nil); err != nil {
			return err
		}
	}
	if !first {
		if err := c.tendView(ctx, e); c.viewStops(e, err) {
			return err
		}
		return nil
	}
	if err := c.saveView(ctx, e); err != nil {
		return err
	}
	return e.open()
}

// viewStops reports whether a view's error ends the use of its table, and logs any other.
func (c *Catalog) viewStops(e *entry, err error) bool {
	if isUnfit(err) && e != c.main {
		return true
	}
	if err != nil {
		logViewError(e, err)
	}
	return false
}

func lacksMetadata(t *schema.Table) bool { return !t.Missing && len(t.MissingMetadata()) > 0 }
