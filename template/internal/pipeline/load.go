package pipeline

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/sink/loads"
)

func init() {
	register.DoFn6x1[context.Context, state.Provider, timers.Provider, string, []byte, func(string, []byte), error](&loadFn{})
}

const (
	// maxGrace is the longest that the first file of a period waits for the other shards' files.
	maxGrace = 15 * time.Second
	// maxRemovals is how often removing loaded files is tried, so that a drain can end without it.
	maxRemovals = 8
)

// loadLedger is how far a table's load has come. Each step is committed
// before the next begins, so a firing that is repeated finds the same job.
type loadLedger struct {
	// Files is how many of the first entries the present job loads; zero if there is no job.
	Files int `json:"files,omitempty"`
	// Attempt counts the failed jobs since the last one that succeeded.
	Attempt int `json:"attempt,omitempty"`
	// Started is when the last job was begun.
	Started time.Time `json:"started,omitzero"`
	// Lost are files that no longer exist, and Spent files that are to be removed.
	Lost  []string `json:"lost,omitempty"`
	Spent []string `json:"spent,omitempty"`
}

// loadFn has all of one table's staged files, so there is one load at a time
// however many workers there are. It emits the rows that come back from a file.
type loadFn struct {
	Job Job

	Ledger  state.Value[string]
	Entries state.Map[int64, []byte]
	Timer   timers.ProcessingTime

	site *site
}

func (f *loadFn) Setup(ctx context.Context) (err error) {
	f.site, err = siteOf(ctx, f.Job)
	return err
}

func (f *loadFn) queue(sp state.Provider, tp timers.Provider) *queue {
	return &queue{site: f.site, stage: stageLoad, provider: sp, clock: tp, cell: &f.Ledger, entries: &f.Entries, timer: f.Timer}
}

func (f *loadFn) ProcessElement(_ context.Context, sp state.Provider, tp timers.Provider, _ string, file []byte, _ func(string, []byte)) error {
	return f.queue(sp, tp).receive(func(q *queue) error {
		if q.Due.IsZero() {
			q.wake(f.nextLoad(q, time.Now().Add(min(f.Job.TriggeringFrequency/10, maxGrace))), true)
		}
		return q.push(file)
	})
}

// nextLoad returns the first time from earliest on that is a period after the last load.
func (f *loadFn) nextLoad(q *queue, earliest time.Time) time.Time {
	if next := q.Load.Started.Add(f.Job.TriggeringFrequency); next.After(earliest) {
		return next
	}
	return earliest
}

func (f *loadFn) OnTimer(ctx context.Context, sp state.Provider, tp timers.Provider, key string, _ timers.Context, emit func(string, []byte)) error {
	bounded, cancel := context.WithTimeout(ctx, firingTimeout)
	defer cancel()
	return f.queue(sp, tp).fire(func(q *queue) error {
		l := &loading{fn: f, queue: q, lane: laneOf(key), load: f.site.worker.NewLoad(laneOf(key)), emit: emit}
		l.returned = &packer{site: f.site, sharded: true, send: func(key string, chunk []byte) {
			l.keys, l.chunks = append(l.keys, key), append(l.chunks, chunk)
		}}
		defer l.discard()
		defer func() { f.site.report(ctx, l.load.Counts) }()
		switch {
		case len(q.Load.Spent) > 0:
			l.remove(bounded)
			return nil
		case q.Load.Files > 0:
			return l.poll(bounded)
		case time.Now().Before(f.nextLoad(q, time.Time{})) && !f.site.run.hurried(stageLoad):
			l.rest()
			return nil
		default:
			return l.choose(bounded)
		}
	})
}

// loading is one firing of a loadFn.
type loading struct {
	fn *loadFn
	*queue
	lane string
	load *deliver.Load
	emit func(string, []byte)
	// Rows that come back are emitted only once their files are read to the
	// end, as a read that breaks off is repeated from the start.
	returned *packer
	keys     []string
	chunks   [][]byte
	tickets  []uint64
}

func (l *loading) hand(it deliver.Item) {
	l.returned.add(l.lane, it)
	l.tickets = append(l.tickets, it.Ticket)
}

// discard lets go of the rows that spend did not emit.
func (l *loading) discard() {
	l.returned.flush()
	l.site.run.release(l.tickets...)
}

// rest waits for the next period, if any file does.
func (l *loading) rest() {
	if l.Misses = 0; l.len() > 0 {
		l.wake(l.fn.nextLoad(l.queue, time.Now()), true)
	}
}

// files reads up to n of the first entries.
func (l *loading) files(n int) (staged []deliver.Staged, err error) {
	for i, bytes := 0, 0; i < n && bytes < firingBytes; i++ {
		entry, err := l.get(i)
		if err != nil {
			return nil, err
		}
		staged, bytes = append(staged, deliver.Staged{}), bytes+len(entry)
		if err := json.Unmarshal(entry, &staged[i]); err != nil {
			return nil, err
		}
	}
	return staged, nil
}

// choose fixes the files of the next job, which starts only once that is committed.
func (l *loading) choose(ctx context.Context) error {
	staged, err := l.files(l.len())
	if err != nil || len(staged) == 0 {
		return err
	}
	lost := slices.IndexFunc(staged, func(s deliver.Staged) bool { return slices.Contains(l.Load.Lost, s.File.URI) })
	if lost == 0 {
		return l.lose(staged[0])
	} else if lost > 0 {
		staged = staged[:lost]
	}
	if l.Load.Files, err = l.load.Loadable(ctx, staged); err == nil && l.Load.Files > 0 {
		l.Load.Started, l.Misses = time.Now(), 0
		l.wakeIn(0)
		return nil
	}
	if err == nil {
		if err = l.load.Unstage(ctx, staged[0], l.hand); deliver.IsLost(err) {
			return l.lose(staged[0])
		}
	}
	if err != nil {
		l.wakeIn(l.load.Fail(err, 0))
		return nil
	}
	return l.spend(staged[:1])
}

func (l *loading) lose(s deliver.Staged) error {
	l.load.LogLost(s)
	l.site.run.abandon(s.Ticket)
	l.Load.Lost = slices.DeleteFunc(l.Load.Lost, func(uri string) bool { return uri == s.File.URI })
	l.wakeIn(0)
	return l.pop(1)
}

func (l *loading) poll(ctx context.Context) error {
	staged, err := l.files(l.Load.Files)
	if err != nil {
		return err
	}
	outcome, err := l.load.Poll(ctx, staged, l.Load.Attempt, l.hand)
	switch {
	case err != nil:
		l.wakeIn(l.load.Fail(err, 0))
	case outcome.State == loads.Running:
		l.wakeIn(min(max(time.Since(l.Load.Started)/4, 10*time.Millisecond), retry.MaxDelay))
	case outcome.State == loads.Done:
		l.Load.Files, l.Load.Attempt = 0, 0
		return l.spend(staged)
	default:
		l.failed(staged, outcome)
	}
	return nil
}

// failed waits for the next period, because a failed job spends the quota too.
func (l *loading) failed(staged []deliver.Staged, outcome loads.Outcome) {
	for _, i := range outcome.Lost {
		l.Load.Lost = append(l.Load.Lost, staged[i].File.URI)
	}
	l.Load.Files = 0
	l.Load.Attempt++
	next := l.fn.nextLoad(l.queue, time.Now())
	if l.Load.Attempt >= deliver.FailuresToStall {
		l.load.Fail(outcome.Err, time.Until(next))
	} else {
		slog.Warn("a load job failed; its files go into the next one", "table", l.site.worker.TableName(l.lane),
			"cause", retry.Classify(outcome.Err).String(), "error", outcome.Err.Error())
	}
	l.wakeIn(retry.Delay(retry.Classify(outcome.Err), l.Load.Attempt))
}

// spend is done with files. They are removed in the next firing, after this one is committed.
func (l *loading) spend(staged []deliver.Staged) error {
	l.returned.flush()
	l.site.run.sent(stageLate, int64(len(l.chunks)))
	for i, chunk := range l.chunks {
		l.emit(l.keys[i], chunk)
	}
	l.tickets = nil
	for _, s := range staged {
		l.Load.Spent = append(l.Load.Spent, s.File.URI)
		l.site.run.release(s.Ticket)
	}
	l.Misses = 0
	l.wakeIn(0)
	return l.pop(len(staged))
}

func (l *loading) remove(ctx context.Context) {
	if err := l.load.Remove(ctx, l.Load.Spent); err != nil {
		if l.Misses < maxRemovals {
			l.backOff(retry.Transient)
			return
		}
		slog.Warn("loaded files are left in temp_location and may be deleted", "files", len(l.Load.Spent), "error", err.Error())
	}
	l.Load.Spent = nil
	l.rest()
}
