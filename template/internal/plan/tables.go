package plan

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/driftsink/driftsink/template/internal/catalog"
	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/route"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// Table is what the messages would do to one table.
type Table struct {
	Name string
	// Existed is false for a table that was missing at the start.
	Existed bool
	// Sampled counts the messages that a missing table is made from.
	Sampled int
	Rows    int64
	// Added has the new columns in order. Their MessageID is the text of a Place.
	Added []schema.Addition
	// Overflow counts the values without a column, and OverflowAt has the first messages with one.
	Overflow   int64
	OverflowAt []Place

	target      *row.Target
	opening     []byte // of a row with TableKey
	lastSampled int64  // the number of a message
	aside       []held // the incomplete sample, once it has left the queue
}

// Schema returns the table after the changes. It is Missing if no message would create it.
func (t *Table) Schema() *schema.Table { return t.target.Table }

func (t *Table) apply(change schema.Change) error {
	if len(change) == 0 {
		return nil
	}
	old := t.target.Table
	var table *schema.Table
	var err error
	switch fields := change.Apply(old); {
	case old.Missing:
		table, err = laidOut(t.Name, fields, old.Rules)
	case old.Partition != nil:
		table, err = schema.NewTable(t.Name, fields, old.Partition.Name, old.Rules)
	default:
		table, err = schema.NewTable(t.Name, fields, "", old.Rules)
	}
	if err != nil {
		return err
	}
	t.target, t.Added = row.NewTarget(table, row.LoadJSON), append(t.Added, change...)
	return nil
}

// tables gives each routing value its table, as the catalog would.
type tables struct {
	config  *config.Config
	present Present
	main    *Table
	all     []*Table
	// byValue has nothing of a value that was refused a table, so it is bounded by max_tables.
	byValue map[string]*Table
	// reserved has the tables of the values that the config names, which always have room.
	reserved map[string]bool
	// listed is what Present.Routed gave.
	listed map[string]bool
	room   int
}

func newTables(ctx context.Context, cfg *config.Config, present Present) (ts *tables, err error) {
	if present == nil {
		present = Files{}
	}
	ts = &tables{config: cfg, present: present, byValue: map[string]*Table{}, reserved: map[string]bool{}}
	if ts.main, err = ts.open(ctx, ""); err != nil || cfg.Routing == nil {
		return ts, err
	}
	named := cfg.Routing.Allow
	if len(named) == 0 {
		named = slices.Collect(maps.Keys(cfg.Routing.Overrides))
	}
	for _, value := range named {
		ts.reserved[ts.name(value)] = true
	}
	ts.room = cfg.Routing.MaxTables - len(ts.reserved)
	ts.listed, err = present.Routed(ctx, cfg)
	for name, routed := range ts.listed {
		if routed && !ts.reserved[name] {
			ts.room--
		}
	}
	return ts, err
}

func (ts *tables) name(value string) string {
	return route.TableName(ts.config.BigQuery.TableID, value)
}

// of returns the table that a routing value's rows go to.
func (ts *tables) of(ctx context.Context, value string) (*Table, error) {
	if value == "" {
		return ts.main, nil
	}
	if t := ts.byValue[value]; t != nil {
		return t, nil
	}
	name := ts.name(value)
	_, exists := ts.listed[name]
	switch {
	case ts.reserved[name]:
	case len(ts.config.Routing.Allow) > 0, !exists && ts.room <= 0:
		return ts.main, nil
	case !exists:
		ts.room--
	}
	t, err := ts.open(ctx, value)
	if errors.As(err, new(*catalog.UnfitError)) {
		slog.Warn("a routed table cannot be used; its messages go to table_id's table", "error", err.Error())
		t, err = ts.main, nil
	}
	ts.byValue[value] = t
	return t, err
}

// open reads a table, and gives it the metadata columns that a job would add at its start.
func (ts *tables) open(ctx context.Context, value string) (*Table, error) {
	name := ts.name(value)
	table, err := ts.present.Table(ctx, ts.config.Table(name), ts.config.Rules(value))
	if err != nil {
		return nil, err
	}
	t := &Table{Name: name, Existed: !table.Missing, target: row.NewTarget(table, row.LoadJSON)}
	t.opening = append(message.AppendQuoted([]byte(`{"`+TableKey+`":`), []byte(name)), ',')
	ts.all = append(ts.all, t)
	if table.Missing {
		return t, nil
	}
	var change schema.Change
	for _, field := range table.MissingMetadata() {
		change = append(change, schema.Addition{Field: field, New: schema.ParseType(field.Type)})
	}
	return t, t.apply(change)
}
