// Package baseline is what the benchmarks compare driftsink with: the code
// that one would write first, written with care. It infers no schema and checks
// no type, so it does less than driftsink.
package baseline

import (
	_ "embed" // for Python
	"encoding/json"
	"fmt"

	"cloud.google.com/go/bigquery"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/schema"
)

// Python is a program that prints the rows of the JSON Lines file in its first argument.
//
//go:embed rows.py
var Python string

// Row is a flattened message.
type Row map[string]bigquery.Value

// Save spares the Inserter its reflection. Like driftsink, it sends no insert id.
func (r Row) Save() (map[string]bigquery.Value, string, error) { return r, bigquery.NoDedupeID, nil }

// Flattener turns messages into rows. The zero value is ready.
type Flattener struct {
	// width is the size of the last row, so that the next one's map need not grow.
	width int
}

// Row decodes a message into a map, and flattens that.
func (f *Flattener) Row(m *message.Message) (Row, error) {
	var object map[string]any
	if err := json.Unmarshal(m.Data, &object); err != nil {
		return nil, fmt.Errorf("decode message %s: %w", m.ID, err)
	}
	row := make(Row, f.width)
	row[schema.MessageID], row[schema.MessageIndex], row[schema.PublishTime] = m.ID, 0, m.PublishTime
	err := row.flatten("", object)
	f.width = len(row)
	return row, err
}

func (r Row) flatten(prefix string, object map[string]any) (err error) {
	for key, value := range object {
		switch v := value.(type) {
		case nil:
		case map[string]any:
			err = r.flatten(prefix+key+"_", v)
		case []any:
			if len(v) > 0 {
				r[prefix+key], err = value, nestedToText(v)
			}
		default:
			r[prefix+key] = value
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nestedToText makes a list fit a REPEATED STRING column, as driftsink does.
func nestedToText(list []any) error {
	for i, element := range list {
		switch element.(type) {
		case map[string]any, []any:
			text, err := json.Marshal(element)
			if err != nil {
				return fmt.Errorf("encode an element of a list: %w", err)
			}
			list[i] = string(text)
		}
	}
	return nil
}
