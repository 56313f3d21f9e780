package catalog

import (
	"context"
	"log/slog"
	"slices"
	"time"
)

const (
	// checkTimeout keeps one slow table from delaying the checks of the others for long.
	checkTimeout = 15 * time.Second
	// rarely is the number of ticks between checks of the fixed tables and the dataset's names.
	rarely = 20
	// promiseLasts is how long, beyond the wait for a sample, a routed table has to be created.
	promiseLasts = 5 * time.Minute
)

// Watch notices what users and other jobs change, and restores deleted views
// and fixed tables, until ctx ends. It checks one table at a time, so that many
// workers stay within BigQuery's request rate. Call it once per Catalog.
func (c *Catalog) Watch(ctx context.Context) {
	ticker := time.NewTicker(c.watchEvery)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		entries := append(c.routes.all(), c.main)
		slices.SortFunc(entries, func(a, b *entry) int { return a.watched.Compare(b.watched) })
		c.check(ctx, entries[0])
		// A view that is behind does not wait for its turn.
		if i := slices.IndexFunc(entries, func(e *entry) bool { return e.viewDue() && !e.diverted.Load() }); i > 0 {
			c.check(ctx, entries[i])
		}
		if tick%rarely == 0 {
			c.checkRarely(ctx)
		}
	}
}

func (c *Catalog) check(ctx context.Context, e *entry) {
	e.watched = time.Now()
	briefly(ctx, func(ctx context.Context) error {
		e.viewOf.Store(nil)
		err := c.settle(ctx, e, e.watched)
		if c.diverts(e, err) {
			return nil
		}
		if err == nil && e.diverted.Load() && !e.viewDue() && c.routes.divert(e, false) {
			slog.Info("a routed table can be used again", "table", e.ref.String())
		}
		return err
	})
}

func (c *Catalog) checkRarely(ctx context.Context) {
	for _, f := range c.fixed {
		if !f.onDemand {
			briefly(ctx, func(ctx context.Context) error { return c.ensure(ctx, f) })
		}
	}
	briefly(ctx, func(ctx context.Context) error {
		return c.routes.review(ctx, time.Now().Add(-promiseLasts-time.Duration(c.config.SampleWait)))
	})
}

func briefly(ctx context.Context, check func(context.Context) error) {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := check(limited); err != nil && ctx.Err() == nil {
		slog.Warn("a routine check of BigQuery failed, and will be repeated", "error", err.Error())
	}
}
