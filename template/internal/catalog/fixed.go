package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/schemas"
	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// fixedTable is a table whose columns do not depend on messages.
type fixedTable struct {
	ref         gcp.TableRef
	description string
	fields      []byte // JSON
	partition   string // empty for a table that stays small
	expiration  time.Duration
	// onDemand tables are made by EnsureFixed alone.
	onDemand bool

	ensuring lock
	// ensuredAt is when the last successful check started. It belongs to the holder of ensuring.
	ensuredAt time.Time
}

func fixedTables(cfg *config.Config) []*fixedTable {
	of := cfg.BigQuery.TableID
	return []*fixedTable{{
		ref: cfg.DeadLetters(), fields: schemas.DeadLetters, ensuring: newLock(),
		description: "Messages and rows that driftsink could not write to " + of + ".",
		partition:   "timestamp", expiration: time.Duration(cfg.DeadLetterExpirationDays) * 24 * time.Hour,
	}, {
		ref: cfg.ChangeLog(), fields: schemas.ChangeLog, ensuring: newLock(),
		description: "The columns that driftsink added to " + of + " and its routed tables.",
	}, {
		ref: cfg.Ledger(), fields: schemas.Ledger, ensuring: newLock(), onDemand: true,
		description: "The dead letters of " + of + " that driftsink has replayed.",
	}}
}

// EnsureFixed creates the dead-letter table, the change log or the ledger, or
// adds the columns that it lacks. A definite fault is an *UnfitError.
func (c *Catalog) EnsureFixed(ctx context.Context, ref gcp.TableRef) error {
	i := slices.IndexFunc(c.fixed, func(f *fixedTable) bool { return f.ref == ref })
	if i < 0 {
		return fmt.Errorf("%s is not a fixed table of %s", ref, c.main.ref)
	}
	return c.ensure(ctx, c.fixed[i])
}

// InspectFixed returns an *UnfitError if the dead-letter table or the change
// log exists and cannot take its rows. It changes nothing.
func InspectFixed(ctx context.Context, clients *gcp.Clients, cfg *config.Config) error {
	for _, f := range fixedTables(cfg) {
		if f.onDemand {
			continue
		}
		raw, err := api{clients}.get(ctx, f.ref)
		if err == nil && raw != nil {
			_, err = f.missingFields(raw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) ensure(ctx context.Context, f *fixedTable) error {
	arrived := time.Now()
	if err := f.ensuring.acquire(ctx); err != nil {
		return err
	}
	defer f.ensuring.release()
	if f.ensuredAt.After(arrived) {
		return nil
	}
	started := time.Now()
	err := persist(ctx, func() error {
		raw, err := c.api.get(ctx, f.ref)
		if err != nil {
			return err
		}
		if raw == nil {
			return c.createFixed(ctx, f)
		}
		return c.updateFixed(ctx, f, raw)
	})
	if err == nil {
		f.ensuredAt = started
	}
	return err
}

func (c *Catalog) createFixed(ctx context.Context, f *fixedTable) error {
	fields, err := f.ownFields()
	if err != nil {
		return err
	}
	table := &bq.Table{Description: f.description, Schema: &bq.TableSchema{Fields: fields}}
	if f.partition != "" {
		table.TimePartitioning = &bq.TimePartitioning{Field: f.partition, Type: "DAY", ExpirationMs: f.expiration.Milliseconds()}
	}
	_, err = c.api.insert(ctx, f.ref, table)
	if err != nil && retry.Classify(err) == retry.NotFound {
		return unfit(f.ref, `dataset %[2]s not found in project %[1]s: create it with "bq mk --dataset %[1]s:%[2]s"`, f.ref.Project, f.ref.Dataset)
	}
	return doubt(err)
}

func (c *Catalog) updateFixed(ctx context.Context, f *fixedTable, raw *bq.Table) error {
	missing, err := f.missingFields(raw)
	if err != nil {
		return err
	}
	patch := &bq.Table{}
	if len(missing) > 0 {
		patch = schemaPatch(slices.Concat(fieldsOf(raw), missing), len(fieldsOf(raw)))
	}
	// The expiry is applied once, so that jobs that share the table do not take turns at it.
	if f.expiration > 0 && f.ensuredAt.IsZero() {
		if raw.TimePartitioning == nil {
			slog.Warn("dead_letter_expiration_days has no effect, as the table is not partitioned by time: rename it, and a new one is made",
				"table", f.ref.String())
		} else if partitioning := *raw.TimePartitioning; partitioning.ExpirationMs != f.expiration.Milliseconds() {
			partitioning.ExpirationMs = f.expiration.Milliseconds()
			patch.TimePartitioning = &partitioning
		}
	}
	if patch.Schema == nil && patch.TimePartitioning == nil {
		return nil
	}
	_, err = c.api.patch(ctx, f.ref, raw.Etag, patch)
	return doubt(err)
}

func (f *fixedTable) ownFields() ([]*bq.TableFieldSchema, error) {
	var fields []*bq.TableFieldSchema
	if err := json.Unmarshal(f.fields, &fields); err != nil {
		return nil, fmt.Errorf("read the built-in schema of %s: %w", f.ref, err)
	}
	return fields, nil
}

// missingFields returns the columns to add to an existing table, or an *UnfitError.
func (f *fixedTable) missingFields(raw *bq.Table) ([]*bq.TableFieldSchema, error) {
	if err := checkKind(f.ref, raw); err != nil {
		return nil, err
	}
	own, err := f.ownFields()
	if err != nil {
		return nil, err
	}
	const remedy = "rename or delete the table, and a new one is made"
	for _, field := range fieldsOf(raw) {
		want := named(own, field.Name)
		switch {
		case want != nil && !holds(field, want):
			return nil, unfit(f.ref, "column %s is %s, but driftsink needs %s: %s", field.Name, describe(field), describe(want), remedy)
		case field.Mode == "REQUIRED" && field.DefaultValueExpression == "" && (want == nil || want.Mode != "REQUIRED"):
			return nil, unfit(f.ref, "column %s is REQUIRED, but driftsink may leave it empty: make it NULLABLE, or %s", field.Name, remedy)
		}
	}
	own = slices.DeleteFunc(own, func(want *bq.TableFieldSchema) bool { return named(fieldsOf(raw), want.Name) != nil })
	for _, field := range own {
		if field.Mode == "REQUIRED" { // which a new column cannot be
			field.Mode = "NULLABLE"
		}
	}
	return own, nil
}

func named(fields []*bq.TableFieldSchema, name string) *bq.TableFieldSchema {
	for _, field := range fields {
		if strings.EqualFold(field.Name, name) {
			return field
		}
	}
	return nil
}

// holds reports whether a field takes the values of want.
func holds(field, want *bq.TableFieldSchema) bool {
	return field != nil && typeOf(field) == typeOf(want) &&
		!slices.ContainsFunc(want.Fields, func(child *bq.TableFieldSchema) bool { return !holds(named(field.Fields, child.Name), child) })
}

func typeOf(field *bq.TableFieldSchema) schema.Type {
	return schema.Type{Kind: schema.ParseKind(field.Type), Repeated: field.Mode == "REPEATED"}
}

func describe(field *bq.TableFieldSchema) string {
	var children []string
	for _, child := range field.Fields {
		children = append(children, child.Name+" "+describe(child))
	}
	if children == nil {
		return typeOf(field).String()
	}
	return typeOf(field).String() + " of " + strings.Join(children, ", ")
}
