package deliver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/sink/loads"
)

// FailuresToStall is how many load jobs must fail in a row before reading stops.
const FailuresToStall = 2

// Load is the steps of loading one table's staged files. Each step can be
// repeated; the caller keeps what lies between them.
type Load struct {
	worker      *Worker
	lane, table string
	// Counts is what the steps have done.
	Counts Counts
}

// NewLoad returns the Load of a routing value's table.
func (w *Worker) NewLoad(lane string) *Load {
	return &Load{worker: w, lane: lane, table: w.TableName(lane)}
}

// Fail records an error of a step, and returns how long to wait. Reading stops meanwhile.
func (l *Load) Fail(err error, atLeast time.Duration) time.Duration {
	return l.worker.Breaker.fail(l.table, stepLoad, err, true, atLeast)
}

// Loadable returns how many of the first files one job can load. It is zero
// if the first file's rows no longer mean the same in the table, because a
// user dropped a column or the table; Unstage then gets them back.
func (l *Load) Loadable(ctx context.Context, staged []Staged) (int, error) {
	fresh, err := l.worker.refresh(ctx, l.lane, 0)
	if err != nil {
		return 0, err
	}
	n := loads.Limit(filesOf(staged))
	for i := range n {
		if i > 0 && string(staged[i].File.Fields) == string(staged[i-1].File.Fields) {
			continue
		}
		old, err := staged[i].File.Table(l.table)
		if err != nil {
			return 0, err
		}
		if fresh.Name != l.table || !fresh.Keeps(old) {
			return i, nil
		}
	}
	return n, nil
}

// Unstage hands over a file's rows, to be fitted again.
func (l *Load) Unstage(ctx context.Context, s Staged, hand func(Item)) error {
	old, err := s.File.Table(l.table)
	if err != nil {
		return err
	}
	err = l.worker.stager.Read(ctx, s.File, func(line []byte) error {
		it, err := l.restore(old, s, line)
		if err == nil {
			hand(it)
		}
		return err
	})
	if err == nil {
		l.worker.Breaker.pass(l.table, stepLoad)
	}
	return err
}

func (l *Load) restore(old *schema.Table, s Staged, line []byte) (Item, error) {
	m, index, err := row.Restore(old, line)
	return Item{Message: m, Kind: KindRow, Rows: []int32{int32(index)}, Count: 1, Route: l.lane, Ticket: s.Ticket}, err
}

// IsLost reports whether Unstage failed because the file no longer exists.
func IsLost(err error) bool { return err != nil && retry.Classify(err) == retry.NotFound }

// LogLost reports a staged file that someone else deleted before its load.
func (l *Load) LogLost(s Staged) {
	l.worker.Breaker.pass(l.table, stepLoad)
	slog.Error("a staged file was deleted before it was loaded, and its rows with it; keep lifecycle rules on temp_location longer than any outage",
		"table", l.table, "file", s.File.URI, "rows", s.File.Rows)
}

// Poll starts or looks at the job of these files and this attempt. When that
// is done, it hands over the rows left out: as dead letters, or to be fitted again.
func (l *Load) Poll(ctx context.Context, staged []Staged, attempt int, hand func(Item)) (loads.Outcome, error) {
	outcome, err := l.worker.loader.Poll(ctx, l.worker.Config.Table(l.table), filesOf(staged), attempt)
	if err == nil && outcome.State == loads.Done && outcome.Left > 0 {
		err = l.handRefused(ctx, staged, outcome, hand)
	}
	if err != nil {
		return outcome, err
	}
	switch outcome.State {
	case loads.Done:
		l.Counts.wrote(l.table, outcome.Loaded, staged[0].Oldest)
		l.worker.Breaker.pass(l.table, stepLoad)
	case loads.Failed:
		l.Counts.Retries++
		if errors.Is(outcome.Err, loads.ErrTableMissing) {
			_, _ = l.worker.refresh(ctx, l.lane, 0) // Lets the writers know sooner; the next load reads it again.
		}
	case loads.Running:
		// After failed jobs, only one that is done ends the stall.
		if attempt < FailuresToStall {
			l.worker.Breaker.pass(l.table, stepLoad)
		} else {
			l.worker.Breaker.extend(l.table, stepLoad)
		}
	}
	return outcome, nil
}

func (l *Load) handRefused(ctx context.Context, staged []Staged, outcome loads.Outcome, hand func(Item)) error {
	fresh, err := l.worker.refresh(ctx, l.lane, 0)
	if err != nil {
		return err
	}
	var old *schema.Table
	var blame bool
	file := -1
	return outcome.EachRefused(ctx, func(r loads.Refused) error {
		if r.File != file {
			if old, err = staged[r.File].File.Table(l.table); err != nil {
				return err
			}
			file, blame = r.File, fresh.Keeps(old)
		}
		it, err := l.restore(old, staged[file], r.Line)
		if err != nil {
			return err
		}
		if fault := faultOf(r.Verdict, r.Err, blame); fault != nil {
			it = rowLetter(it, l.table, fault)
		} else {
			l.Counts.Retries++
		}
		hand(it)
		return nil
	})
}

// Remove deletes files whose rows are accounted for.
func (l *Load) Remove(ctx context.Context, uris []string) error {
	files := make([]loads.File, len(uris))
	for i, uri := range uris {
		files[i].URI = uri
	}
	if err := l.worker.stager.Remove(ctx, files); err != nil {
		return fmt.Errorf("remove loaded files of table %s: %w", l.table, err)
	}
	return nil
}

func filesOf(staged []Staged) []loads.File {
	files := make([]loads.File, len(staged))
	for i, s := range staged {
		files[i] = s.File
	}
	return files
}
