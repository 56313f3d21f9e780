package deliver

import (
	"context"
	"sync"
	"time"

	"github.com/driftsink/driftsink/template/internal/schema"
	"github.com/driftsink/driftsink/template/internal/sink/loads"
)

// Staged is a file that waits for its load. State keeps it as JSON.
type Staged struct {
	File loads.File `json:"file"`
	// Lane is the routing value of the file's table.
	Lane   string    `json:"lane"`
	Oldest time.Time `json:"oldest"`
	Ticket uint64    `json:"ticket,omitempty"`
}

// staging is a Holder's open files, one for each schema that it has fitted rows to.
type staging struct {
	mu    sync.Mutex
	files map[*schema.Table]*openFile
}

type openFile struct {
	Staged
	table  string
	writer *loads.FileWriter
	err    error
}

func (s *staging) write(ctx context.Context, w *Worker, l *lane) {
	s.mu.Lock()
	f := s.files[l.target.Table]
	if f == nil {
		f = &openFile{Staged: Staged{Lane: l.value, Oldest: l.rows[0].entry.PublishTime}, table: l.table}
		f.writer = w.stager.Create(ctx, w.Config.Table(l.table), l.target.Table)
		if s.files == nil {
			s.files = map[*schema.Table]*openFile{}
		}
		s.files[l.target.Table] = f
	}
	s.mu.Unlock()
	if f.err == nil {
		f.err = f.writer.Write(l.batch)
	}
}

// Finish ends a Holder's work: it closes the staged files, writes the dead
// letters that waited for that, and returns those it could not. If it fails,
// no row is staged, although Flush did not return them. The caller still has
// their items, and needs only TakeChanges of this Writer.
func (w *Writer) Finish(ctx context.Context) (staged []Staged, left []Leftover, err error) {
	var done []loads.File
	for _, f := range w.files.files {
		if f.err == nil && err == nil {
			f.File, f.err = f.writer.Close()
		}
		if f.writer.Abort(); f.err != nil {
			err = f.err
			w.worker.Breaker.fail(f.table, stepStage, err, true, 0)
		} else if err == nil {
			w.worker.Breaker.pass(f.table, stepStage)
			staged, done = append(staged, f.Staged), append(done, f.File)
		}
	}
	if w.files.files = nil; err != nil {
		_ = w.worker.stager.Remove(ctx, done) // No load will name them; at worst they take space.
		w.counts.OverflowValues = 0
		w.counts.Retries++
		return nil, nil, err
	}
	w.flushFixed(ctx)
	return staged, w.takeLeft(), nil
}
