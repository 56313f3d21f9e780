package pipeline

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/message"
)

const metricsNamespace = "driftsink"

// Users' dashboards and alerts depend on these names.
var (
	messagesRead   = beam.NewCounter(metricsNamespace, "messages")
	emptyMessages  = beam.NewCounter(metricsNamespace, "empty_messages")
	rowsWritten    = beam.NewCounter(metricsNamespace, "rows")
	overflowValues = beam.NewCounter(metricsNamespace, "overflow_values")
	columnsAdded   = beam.NewCounter(metricsNamespace, "columns_added")
	typeUpgrades   = beam.NewCounter(metricsNamespace, "upgrades")
	retries        = beam.NewCounter(metricsNamespace, "retries")
	rowsWaiting    = beam.NewCounter(metricsNamespace, "rows_waiting")
	publishToWrite = beam.NewDistribution(metricsNamespace, "publish_to_write_ms")
	deadLetters    = deadLetterCounters()
)

func deadLetterCounters() map[string]beam.Counter {
	counters := map[string]beam.Counter{}
	for _, reason := range message.Reasons {
		counters[string(reason)] = beam.NewCounter(metricsNamespace, "dead_letters_"+string(reason))
	}
	return counters
}

// report is the only way into both Beam's metrics and a Run's totals, so the two agree.
func (s *site) report(ctx context.Context, c deliver.Counts) {
	count := func(counter beam.Counter, n int64) {
		if n != 0 {
			counter.Inc(ctx, n)
		}
	}
	count(messagesRead, c.Messages)
	count(emptyMessages, c.EmptyMessages)
	count(rowsWritten, c.Rows)
	count(overflowValues, c.OverflowValues)
	count(retries, c.Retries)
	for reason, n := range c.DeadLetters {
		count(deadLetters[reason], n)
	}
	for _, change := range c.Changes {
		if change.First == "" {
			count(columnsAdded, 1)
		} else {
			count(typeUpgrades, 1)
		}
	}
	for _, delay := range c.Delays {
		publishToWrite.Update(ctx, delay.Milliseconds())
	}
	s.run.count(c, 0)
}

func (s *site) reportWaiting(ctx context.Context, rows int) {
	rowsWaiting.Inc(ctx, int64(rows))
	s.run.count(deliver.Counts{}, rows)
}
