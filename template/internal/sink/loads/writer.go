package loads

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"cloud.google.com/go/storage"
	"github.com/klauspost/compress/gzip"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/row"
	"github.com/driftsink/driftsink/template/internal/schema"
)

const bufferSize = 64 << 10

var (
	errFinished = errors.New("the file is closed")
	unsafeInURI = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

// compressor is pooled because a gzip writer's tables take about a megabyte.
type compressor struct {
	zip    *gzip.Writer
	buffer *bufio.Writer
}

var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	return &compressor{zip, bufio.NewWriterSize(nil, bufferSize)}
}}

// FileWriter streams rows into one file. It is for one goroutine, and ends with
// Close or Abort. After an error no row of the file is staged, not even an earlier one.
type FileWriter struct {
	file       File
	object     *storage.Writer
	compressor *compressor
	cancel     context.CancelFunc
	err        error
}

// Create starts a file for rows fitted to table. It lasts no longer than ctx. A failure shows in Write or Close.
func (s *Stager) Create(ctx context.Context, ref gcp.TableRef, table *schema.Table) *FileWriter {
	label := unsafeInURI.ReplaceAllString(ref.Dataset+"."+ref.Table, "_")
	name := s.prefix + label[:min(len(label), 128)] + "/" + rand.Text() + ".json.gz"
	w := &FileWriter{file: File{URI: "gs://" + s.bucket + "/" + name}, compressor: compressors.Get().(*compressor)}
	ctx, w.cancel = context.WithCancel(ctx)
	w.object = s.client.Bucket(s.bucket).Object(name).NewWriter(ctx)
	// One streamed request, without the 16 MB buffer that each open file would have for retries.
	w.object.ChunkSize = 0
	w.object.ContentType = "application/gzip"
	w.compressor.buffer.Reset(w.object)
	w.compressor.zip.Reset(w.compressor.buffer)
	w.step(func() (err error) {
		w.file.Fields, err = s.fields(ref, table)
		return err
	})
	return w
}

// Write adds a batch of row.LoadJSON, and does not keep it.
func (w *FileWriter) Write(batch *row.Batch) error {
	w.step(func() error {
		_, err := w.compressor.zip.Write(batch.Span(0, batch.Len()))
		w.file.Rows += int64(batch.Len())
		return err
	})
	return w.err
}

// Close finishes the file, which exists only from then on.
func (w *FileWriter) Close() (File, error) {
	w.step(func() error { return w.compressor.zip.Close() })
	w.step(func() error { return w.compressor.buffer.Flush() })
	w.step(w.object.Close)
	if w.err != nil {
		return File{}, w.err
	}
	w.file.Bytes = w.object.Attrs().Size
	w.Abort()
	return w.file, nil
}

// Abort gives the file up. After Close it does nothing.
func (w *FileWriter) Abort() {
	w.cancel()
	if w.compressor != nil {
		w.compressor.buffer.Reset(nil)
		compressors.Put(w.compressor)
		w.compressor = nil
	}
	if w.err == nil {
		w.err = fmt.Errorf("stage %s: %w", w.file.URI, errFinished)
	}
}

// step does some I/O under a deadline, unless the file has failed already.
func (w *FileWriter) step(do func() error) {
	if w.err != nil {
		return
	}
	defer time.AfterFunc(retry.CallTimeout, w.cancel).Stop()
	if err := do(); err != nil {
		w.err = fmt.Errorf("stage %s: %w", w.file.URI, err)
		w.Abort()
	}
}
