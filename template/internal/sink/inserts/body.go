package inserts

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

const (
	prefix = `{"skipInvalidRows":true,"rows":[`
	suffix = `]}`
)

var errReturned = errors.New("the request is over")

// body lends a batch's memory to a request. The HTTP transport may go on
// reading after the reply or the deadline has come, so the loan can be ended.
type body struct {
	mu    sync.Mutex
	rows  []byte
	ended bool
}

func newBody(rows []byte) *body { return &body{rows: bytes.TrimSuffix(rows, []byte{','})} }

func (b *body) size() int64 { return int64(len(prefix) + len(b.rows) + len(suffix)) }

// open returns a reader from the start. The transport asks again when a kept connection turns out to be closed.
func (b *body) open() io.ReadCloser {
	return io.NopCloser(&loan{b, io.MultiReader(
		bytes.NewReader([]byte(prefix)), bytes.NewReader(b.rows), bytes.NewReader([]byte(suffix)))})
}

// end returns once nothing reads the rows, or ever will.
func (b *body) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}

type loan struct {
	body  *body
	parts io.Reader
}

func (l *loan) Read(p []byte) (int, error) {
	l.body.mu.Lock()
	defer l.body.mu.Unlock()
	if l.body.ended {
		return 0, errReturned
	}
	// Filling p across the parts saves a write to the network for each.
	n, err := io.ReadFull(l.parts, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
