package schema_test

import (
	"strings"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

func TestJoin(t *testing.T) {
	for _, c := range [][3]string{
		{"BOOL", "INT64", "INTEGER"},
		{"INTEGER", "float64", "FLOAT"},
		{"FLOAT", "STRING", "STRING"},
		{"TIMESTAMP", "TIMESTAMP", "TIMESTAMP"},
		{"TIMESTAMP", "BOOLEAN", "STRING"},
		{"NUMERIC", "INTEGER", "STRING"},
		{"DATE", "DATETIME", "STRING"},
		{"REPEATED BOOLEAN", "REPEATED FLOAT", "REPEATED FLOAT"},
		{"REPEATED INTEGER", "INTEGER", "REPEATED STRING"},
	} {
		a, b := schema.ParseType(c[0]), schema.ParseType(c[1])
		if a.Join(b).String() != c[2] || b.Join(a).String() != c[2] || a.Join(schema.Type{}) != a {
			t.Errorf("%s with %s is %s, and the other way %s; want %s", a, b, a.Join(b), b.Join(a), c[2])
		}
	}
}

func TestAMetadataNameWithAnotherTypeIsRefused(t *testing.T) {
	for want, field := range map[string]*bq.TableFieldSchema{
		"column _Message_ID of table events is INTEGER":       {Name: "_Message_ID", Type: "INT64"},
		"column _overflow of table events is REPEATED STRING": {Name: "_overflow", Type: "STRING", Mode: "REPEATED"},
	} {
		if _, err := schema.NewTable("events", []*bq.TableFieldSchema{field}, "", schema.Rules{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func tableOf(t *testing.T, fields ...*bq.TableFieldSchema) *schema.Table {
	t.Helper()
	table, err := schema.NewTable("events", fields, "", schema.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestColumnAt(t *testing.T) {
	table := tableOf(t,
		&bq.TableFieldSchema{Name: "_publish_time", Type: "TIMESTAMP"},
		&bq.TableFieldSchema{Name: "renamed", Type: "INTEGER", Description: "Source: $.a.b"},
		&bq.TableFieldSchema{Name: "other", Type: "STRING", Description: "Source: $.a.b"},
		&bq.TableFieldSchema{Name: "c_d", Type: "DATE"},
	)
	for path, want := range map[string]string{"_publish_time": "_publish_time", "A.B": "renamed", "c.d": "c_d", "renamed": "", "a_b": ""} {
		var got string
		if c := table.ColumnAt(message.Path(strings.Split(path, "."))); c != nil {
			got = c.Name
		}
		if got != want {
			t.Errorf("ColumnAt(%s) = %q, want %q", path, got, want)
		}
	}
}

func TestKeeps(t *testing.T) {
	older := tableOf(t, &bq.TableFieldSchema{Name: "a", Type: "INTEGER", Description: "Source: $.a"})
	for field, want := range map[*bq.TableFieldSchema]bool{
		{Name: "a", Type: "INT64", Description: "Edited.\nSource: $.a"}: true,
		{Name: "a", Type: "FLOAT", Description: "Source: $.a"}:          false,
		{Name: "a", Type: "INTEGER", Description: "Source: $.b"}:        false,
		{Name: "b", Type: "INTEGER", Description: "Source: $.a"}:        false,
	} {
		if got := tableOf(t, &bq.TableFieldSchema{Name: "new", Type: "DATE"}, field).Keeps(older); got != want {
			t.Errorf("with %+v, Keeps = %t", field, got)
		}
	}
}
