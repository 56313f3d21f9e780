package deliver

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/driftsink/driftsink/template/internal/schema"
)

const (
	// evolveTimeout covers a change that waits out BigQuery's limit on table updates.
	evolveTimeout = 3 * time.Minute
	// changePatience is how long, beyond the sample's wait, a Reader trusts another stage to make a change.
	changePatience = 2 * time.Minute
)

// Evolve creates or changes a routing value's table so that the items fit. A
// new table is made from the sample alone, and then changed for the rest, so
// that its schema does not depend on how many messages came at once. The rows
// of the change log are written by the next Flush.
func (w *Writer) Evolve(ctx context.Context, value string, items []Item) error {
	return w.evolve(ctx, value, items, stepChange)
}

func (w *Writer) evolve(ctx context.Context, value string, items []Item, s step) error {
	ctx, cancel := context.WithTimeout(ctx, evolveTimeout)
	defer cancel()
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Or(a.PublishTime.Compare(b.PublishTime), cmp.Compare(a.ID, b.ID)) })
	name := w.worker.TableName(value)
	for sampled := true; sampled; {
		table, added, err := w.worker.Catalog.Evolve(ctx, value, func(t *schema.Table) schema.Change {
			batch := items
			if sampled = t.Missing && len(items) > w.worker.Config.SampleSize; sampled {
				batch = items[:w.worker.Config.SampleSize]
			}
			return w.encoder.Plan(w.worker.target(t, w.method.Format()).Target, w.router.ForPlan(batch))
		})
		for _, addition := range added {
			w.logChange(table, name, addition)
		}
		if err != nil {
			w.worker.Breaker.fail(name, s, err, w.role == Holder, 0)
			return err
		}
	}
	w.worker.Breaker.pass(name, s)
	return nil
}

// Missing reports whether a routing value's table is yet to be created.
func (w *Writer) Missing(ctx context.Context, value string) (bool, error) {
	table, err := w.worker.refresh(ctx, value, staleAfter)
	if err != nil {
		w.worker.Breaker.fail(w.worker.TableName(value), stepRead, err, false, 0)
		return false, err
	}
	w.worker.Breaker.pass(w.worker.TableName(value), stepRead)
	return table.Missing, nil
}

// Overdue reports whether a leftover has waited for a change that should
// have come long ago. The stage that makes changes may be failing on another
// worker, which this one learns only by trying itself, with Write.
func (w *Writer) Overdue(o *Leftover) bool {
	known, _ := w.worker.targets.Load(targetKey{o.Table, w.method.Format()})
	t, ok := known.(*target)
	return ok && o.Why == NeedsChange && t.overdue(time.Duration(w.worker.Config.SampleWait)+changePatience)
}

// changeRow is a row of the change log.
type changeRow struct {
	Time      time.Time `json:"changeTime"`
	Table     string    `json:"targetTable"`
	Column    string    `json:"columnName"`
	Path      string    `json:"path"`
	OldType   string    `json:"oldType,omitempty"`
	NewType   string    `json:"newType"`
	MessageID string    `json:"messageId,omitempty"`
}

func (w *Writer) logChange(table *schema.Table, name string, a schema.Addition) {
	if a.Path == "" {
		return
	}
	if table != nil {
		name = table.Name
	}
	change := changeRow{now(), name, a.Field.Name, a.Path, a.Old.String(), a.New.String(), a.MessageID}
	slog.Info("schema change", "table", name, "column", change.Column, "path", change.Path,
		"old_type", change.OldType, "new_type", change.NewType, "message_id", change.MessageID)
	w.counts.Changes = append(w.counts.Changes, Change{name, a})
	it := Item{Kind: KindChange, Count: 1}
	it.Data, _ = json.Marshal(change) // It holds only text and the present time.
	w.changes = append(w.changes, it)
}

// now is the time as BigQuery keeps it.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// TakeChanges returns the rows of the change log instead of leaving them to Flush.
func (w *Writer) TakeChanges() []Item {
	changes := w.changes
	w.changes = nil
	return changes
}
