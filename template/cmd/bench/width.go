package main

import (
	"context"
	"fmt"

	bq "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/bench/events"
	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/sink"
)

const wideColumns = 5000

func (b *bench) width(ctx context.Context) error {
	narrow, err := generate(events.Twenty, b.scaled(corpusBytes))
	if err != nil {
		return err
	}
	wide, err := widen(narrow)
	if err != nil {
		return err
	}
	b.table("A 20-field message, by its table's columns: CPU time per message", "5,000", "20")
	measure := func(name string, rounds int, inWide, inNarrow candidate) error {
		costs, err := compare(ctx, rounds, inWide, inNarrow)
		if err == nil {
			b.add(figure{name: name, unit: "µs", value: costs[0].micros(), baseline: costs[1].micros(), target: atMost(1.5)})
		}
		return err
	}
	messages := narrow.messages()
	for _, f := range formats {
		if err := measure("Bytes to "+f.name, b.rounds*shortRounds,
			steady(driftsinkEncoder(wide, f.format), messages, fastPasses),
			steady(driftsinkEncoder(narrow, f.format), messages, fastPasses)); err != nil {
			return err
		}
	}
	for _, method := range sink.Methods {
		if err := measure("Worker, "+string(method), b.rounds, b.working(wide, method, workerBytes), b.working(narrow, method, workerBytes)); err != nil {
			return err
		}
	}
	return nil
}

// widen spreads a corpus's columns evenly over a wide table. One of them comes
// last, so a row needs the whole table's descriptor.
func widen(c *corpus) (*corpus, error) {
	var fields []*bq.TableFieldSchema
	for i, own := range c.table.Fields() {
		for n := len(fields); n < (i+1)*wideColumns/len(c.table.Columns)-1; n++ {
			fields = append(fields, &bq.TableFieldSchema{
				Name: fmt.Sprintf("group%d_field%d", n/100, n), Type: "STRING", Mode: "NULLABLE",
				Description: fmt.Sprintf("%s$.group%d.field%d", schema.SourceLine, n/100, n),
			})
		}
		fields = append(fields, own)
	}
	table, err := schema.NewTable(c.table.Name, fields, "", c.table.Rules)
	return &corpus{c.name + " in a wide table", c.bodies, table}, err
}
