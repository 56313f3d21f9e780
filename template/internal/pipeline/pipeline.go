// Package pipeline is the Beam graph and its DoFns. What to do with a message
// is package deliver's business; this one decides where work waits, and when
// it is tried again.
//
//	read ─► fit ─┬─ fits ─► written, with no shuffle
//	             ├─ needs a table or a column ─► evolve ─┐
//	             └─ must wait ───────────────────────────┴─► wait ─► load ─► late
//
// The last two steps exist only for FILE_LOADS, where wait stages the files.
package pipeline

import (
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/pubsubio"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/sink"
)

// Job is what a pipeline is to do. It travels to the workers as JSON.
type Job struct {
	Config              *config.Config
	Method              sink.Method
	TriggeringFrequency time.Duration
	// AckEarly has driftsink's own source behave as Dataflow's does, for
	// tests: it acknowledges once the first stage has a message, and has no cap.
	AckEarly bool
	// RunID ties the DoFns to a Run in the same process. It is empty on Dataflow.
	RunID string
}

// Init starts Beam. On a Dataflow worker it never returns.
func Init() { beam.Init() }

// ForDataflow returns the graph with Dataflow's own Pub/Sub read.
func ForDataflow(job Job) *beam.Pipeline {
	p, root := beam.NewPipelineWithRoot()
	// pubsubio wants the parts of projects/P/subscriptions/S.
	parts := strings.Split(job.Config.Subscription, "/")
	s := root.Scope("Read")
	messages := pubsubio.Read(s, parts[1], pubsubio.ReadOptions{Subscription: parts[3], WithAttributes: true})
	write(root, job, beam.ParDo(s, fromPubSub, messages))
	return p
}

// write adds everything after the source. Dataflow's --update matches steps
// and state by name, so the names here and of the DoFn types must stay.
func write(s beam.Scope, job Job, arrivals beam.PCollection) {
	ledger, entries := state.MakeValueState[string]("ledger"), state.MakeMapState[int64, []byte]("entries")
	timer := timers.InProcessingTime("due")
	needy, waiting := beam.ParDo2(s.Scope("Fit"), &fitFn{Job: job}, arrivals)
	evolved := beam.ParDo(s.Scope("Evolve"), &evolveFn{Job: job, Ledger: ledger, Entries: entries, Timer: timer}, needy)
	waitScope := s.Scope("Wait")
	files := beam.ParDo(waitScope, &waitFn{Job: job, Ledger: ledger, Entries: entries, Timer: timer}, beam.Flatten(waitScope, waiting, evolved))
	if job.Method == sink.FileLoads {
		returned := beam.ParDo(s.Scope("Load"), &loadFn{Job: job, Ledger: ledger, Entries: entries, Timer: timer}, files)
		beam.ParDo(s.Scope("Late"), &waitFn{Job: job, Ledger: ledger, Entries: entries, Timer: timer, Late: true}, returned)
	}
}
