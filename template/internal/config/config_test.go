package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

func describe(rules schema.Rules) (list []string) {
	for _, d := range rules.Declared {
		list = append(list, fmt.Sprint(identity(d.Pattern), " ", d.Type, " ", d.Eager))
	}
	return list
}

func TestDeclaredOrder(t *testing.T) {
	c := mustParse(t, with(`"column_types": {"*.*": "json", "*.b": "Int64", "a.*": "DATE", "$.z": "repeated decimal", "a.b": "BYTES"},
		"table_layout": {"partition_field": "a.day", "clustering": ["country", "_message_id"]}`))
	want := []string{".a.b BYTES true", ".a.day DATE true", ".country STRING true", ".z REPEATED NUMERIC true", ".a.* DATE true", ".*.b INTEGER true", ".*.* JSON true"}
	if got := describe(c.Rules("")); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestOverrideMerges(t *testing.T) {
	c := mustParse(t, with(`"column_types": {"price": "NUMERIC", "day": "DATE"}, "drop_fields": ["a"], "deduplicate_view": true,
		"table_layout": {"partition_field": "at", "partition_expiration_days": 2, "clustering": ["c"], "labels": {"x": "1", "y": "1"}},
		"routing": {"field": "type", "overrides": {"refund": {
			"column_types": {"$.PRICE": "FLOAT"}, "drop_fields": ["b"], "deduplicate_view": false, "schema_policy": "reject", "max_columns": 9,
			"table_layout": {"partition_granularity": "MONTH", "clustering": [], "labels": {"y": "2"}, "include_attributes": false}}}}`))
	for value, want := range map[string][]string{
		"":       {".at TIMESTAMP true", ".c STRING true", ".day DATE false", ".price NUMERIC false"},
		"Refund": {".at TIMESTAMP true", ".c STRING true", ".day DATE false", ".price NUMERIC false"},
		"refund": {".at TIMESTAMP true", ".day DATE false", ".price FLOAT true"},
	} {
		if got := describe(c.Rules(value)); !slices.Equal(got, want) {
			t.Errorf("%q declares %q, want %q", value, got, want)
		}
	}
	got := c.Rules("refund")
	got.Declared = nil
	want := schema.Rules{
		MaxColumns: 9, MaxKeysPerObject: 500, Policy: schema.Reject, Drop: []message.Pattern{{{Key: "a"}}, {{Key: "b"}}},
		Layout: schema.Layout{
			Partition: message.Path{"at"}, Granularity: "MONTH", Expiration: 48 * time.Hour, Labels: map[string]string{"x": "1", "y": "2"}, OmitAttributes: true,
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if other := c.Rules("order"); !other.DeduplicateView || other.Layout.Labels["y"] != "1" || len(other.Drop) != 1 {
		t.Errorf("the override reached another table: %+v", other)
	}
}

func TestTemplateOverrides(t *testing.T) {
	for _, test := range []struct{ subscription, table, want string }{
		{"", "", "projects/acme/subscriptions/orders acme:vault.orders_error_records acme:shop.orders_schema_changes"},
		{"projects/example.com:b/subscriptions/two", "p:d.t-1", "projects/example.com:b/subscriptions/two p:vault.t-1_error_records p:d.t-1_schema_changes"},
		{"", "example.com:p.d.t", "projects/acme/subscriptions/orders example.com:p:vault.t_error_records example.com:p:d.t_schema_changes"},
		{"", "example.com:p:d.t", "projects/acme/subscriptions/orders example.com:p:vault.t_error_records example.com:p:d.t_schema_changes"},
		{"", "d.t", `config given at launch: output_table: "d.t" is not allowed; want PROJECT:DATASET.TABLE`},
		{"two", "p:a-b.t", "config given at launch has 2 faults:\n  input_subscription: \"two\" is not allowed"},
	} {
		c := mustParse(t, with(`"dead_letter_dataset": "vault"`))
		err := c.Override(test.subscription, test.table)
		got := fmt.Sprint(c.Subscription, " ", c.DeadLetters(), " ", c.ChangeLog())
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("got %s\nwant %s", got, test.want)
		}
	}
}

func TestLocate(t *testing.T) {
	for _, test := range []struct{ keys, staging, temp, want string }{
		{`"$schema": ""`, "", "", " gs://cfg/driftsink-temp/ gs://cfg/dead-letters/"},
		{`"staging_location": "gs://one/s"`, "", "", "gs://one/s gs://one/s gs://one/dead-letters/"},
		{`"temp_location": "gs://one/t"`, "gs://two/s", "", "gs://two/s gs://one/t gs://one/dead-letters/"},
		{`"temp_location": "gs://one/t"`, "", "gs://two/t", " gs://two/t gs://two/dead-letters/"},
		{`"dead_letter_location": "gs://own/d"`, "", "gs://two/t", " gs://two/t gs://own/d"},
	} {
		c := mustParse(t, with(test.keys))
		c.Locate(test.staging, test.temp, "gs://cfg/a/config.json")
		if got := c.StagingLocation + " " + c.TempLocation + " " + c.DeadLetterLocation; got != test.want {
			t.Errorf("%s: got %q, want %q", test.keys, got, test.want)
		}
	}
}

func TestReadHashKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	c := Default()
	c.HashKey = &HashKey{File: path}
	if key, err := c.ReadHashKey(t.Context(), nil); key != nil || err != nil {
		t.Errorf("nothing is hashed, but got %q, %v", key, err)
	}
	c.HashFields = []string{"email"}
	if _, err := c.ReadHashKey(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "hash_key.file") {
		t.Errorf("missing file: %v", err)
	}
	for stored, want := range map[string]string{"k": "k", "k\n": "k", "k\r\n": "k", " k\n\n": " k\n", "\n": "", "": ""} {
		if err := os.WriteFile(path, []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		if key, err := c.ReadHashKey(t.Context(), nil); string(key) != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", stored, key, err)
		}
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "missing.json"), t.TempDir(), "config.go", "gs://bucket"} {
		_, err := Load(t.Context(), nil, path)
		if wrong, ok := errors.AsType[*Error](err); !ok || wrong.Source != path {
			t.Errorf("%s: %v", path, err)
		}
	}
}
