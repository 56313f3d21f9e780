//go:build heavy

package consolidate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// describeSQL prints, for each script, its statements' kinds and the columns
// that sqlglot finds for its last one. That fails for an unknown column.
const describeSQL = `
import json, sys, sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

def describe(sql, columns):
    try:
        statements = sqlglot.parse(sql, read="bigquery")
        last = statements[-1]
        select = last.expression if isinstance(last, exp.Insert) else last
        table = {exp.to_identifier(name, quoted=True).sql("bigquery"): "UNKNOWN" for name in columns}
        select = qualify(select.copy(), dialect="bigquery", schema={"p": {"d": {"events": table}}})
        return {"Kinds": [type(s).__name__ for s in statements], "Columns": select.named_selects}
    except Exception as error:
        return {"Error": str(error)}

json.dump([describe(case["SQL"], case["Stored"]) for case in json.load(sys.stdin)], sys.stdout)
`

type sqlCase struct {
	SQL            string
	Stored         []string
	kinds, columns []string
}

// everyFamily has each of BigQuery's types, as a scalar and as a list, with each sibling that it can get.
func everyFamily() (fields []*bq.TableFieldSchema) {
	add := func(types ...schema.Type) {
		name := fmt.Sprintf("f-%d 名", len(fields))
		for i, t := range types {
			field := &bq.TableFieldSchema{Name: name, Type: t.Kind.String(), Description: "\"it's\" \\ \a\nSource: " + message.Path{name}.String()}
			if i > 0 {
				field.Name = fmt.Sprint(name, "_", i)
			}
			if t.Repeated {
				field.Mode = "REPEATED"
			}
			switch t.Kind {
			case schema.Record:
				field.Fields = []*bq.TableFieldSchema{{Name: "inner", Type: "INTEGER"}}
			case schema.Other:
				field.Type, field.RangeElementType = "RANGE", &bq.TableFieldSchemaRangeElementType{Type: "DATE"}
			}
			fields = append(fields, field)
		}
	}
	for kind := schema.Boolean; kind <= schema.Other; kind++ {
		for _, repeated := range []bool{false, true} {
			first := schema.Type{Kind: kind, Repeated: repeated}
			add(first)
			add(first, schema.Type{Kind: schema.String, Repeated: true})
			for wider := min(kind+1, schema.String); wider <= schema.String; wider++ {
				add(first, schema.Type{Kind: wider, Repeated: repeated})
			}
		}
	}
	return append(fields,
		&bq.TableFieldSchema{Name: "at", Type: "TIMESTAMP", Description: "Source: $.at"},
		&bq.TableFieldSchema{Name: "at__timestamp", Type: "TIMESTAMP", Description: "Source: $.at"},
		&bq.TableFieldSchema{Name: "t", Type: "STRING", MaxLength: 9, Collation: "und:ci", Mode: "REQUIRED", DefaultValueExpression: "'none'"},
		&bq.TableFieldSchema{Name: "e", Type: "NUMERIC", Precision: 9, Scale: 2, RoundingMode: "ROUND_HALF_EVEN"},
		&bq.TableFieldSchema{Name: "select", Type: "DATE"},
		&bq.TableFieldSchema{Name: "events", Type: "INTEGER"},
	)
}

func TestHeavySQLParses(t *testing.T) {
	python := os.Getenv("DRIFTSINK_PYTHON")
	if python == "" {
		t.Fatal("set DRIFTSINK_PYTHON to a Python that has sqlglot")
	}
	var cases []sqlCase
	for i, raw := range []*bq.Table{
		{TimePartitioning: &bq.TimePartitioning{Field: "at", Type: "HOUR", ExpirationMs: 129_600_000}, Clustering: &bq.Clustering{Fields: []string{"t", "e"}}},
		{TimePartitioning: &bq.TimePartitioning{Field: "select", Type: "DAY"}, Labels: map[string]string{"team": "data"}, Description: "a\nb"},
		{TimePartitioning: &bq.TimePartitioning{Type: "MONTH"}, DefaultCollation: "und:ci"},
		{RangePartitioning: &bq.RangePartitioning{Field: "events", Range: &bq.RangePartitioningRange{End: 100, Interval: 10}}},
	} {
		rules, partition := schema.Rules{DeduplicateView: i%2 == 0}, ""
		if raw.TimePartitioning != nil {
			partition = raw.TimePartitioning.Field
		}
		table, err := schema.NewTable("events", append(everyFamily(), schema.NewMissing("", rules).MissingMetadata()...), partition, rules)
		if err != nil {
			t.Fatal(err)
		}
		p := &Plan{From: gcp.TableRef{Project: "p", Dataset: "d", Table: "events"}, To: gcp.TableRef{Project: "p", Dataset: "d", Table: "new"}, old: table}
		if err := p.define(raw); err != nil {
			t.Fatal(err)
		}
		name := func(f *bq.TableFieldSchema) string { return f.Name }
		stored, shown := each(table.Fields(), name), each(p.definition.Schema.Fields, name)
		rounded, _ := table.RoundedSQL("p", "d")
		cases = append(cases,
			sqlCase{table.View("p", "d").SQL, stored, []string{map[bool]string{true: "Union", false: "Select"}[i == 0]}, shown},
			sqlCase{p.SQL(), stored, []string{"Create", "Insert"}, shown},
			sqlCase{rounded, stored, []string{"Select"}, []string{"n0_", "n1_"}},
		)
	}
	input, err := json.Marshal(append(cases, sqlCase{SQL: "SELECT * EXCEPT FROM"}, sqlCase{SQL: "SELECT b FROM `p.d.events`", Stored: []string{"a"}}))
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), python, "-c", describeSQL)
	command.Stdin, command.Stderr = bytes.NewReader(input), t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	var results []struct {
		Kinds, Columns []string
		Error          string
	}
	if err := json.Unmarshal(output, &results); err != nil {
		t.Fatal(err)
	}
	for i, c := range cases {
		if got := results[i]; got.Error != "" || !slices.Equal(got.Kinds, c.kinds) || !slices.Equal(got.Columns, c.columns) {
			t.Errorf("case %d, %.60q: got %.900v, want %v with %d columns", i, c.SQL, got, c.kinds, len(c.columns))
		}
	}
	for _, control := range results[len(cases):] {
		if control.Error == "" {
			t.Errorf("sqlglot accepts wrong SQL: %v", control)
		}
	}
}
