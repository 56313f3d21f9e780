package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// showProgress draws a bar on a terminal until stop is called. size is the
// input's, or -1 if that is not known.
func showProgress(w io.Writer, f *feeder, size int64) (stop func()) {
	if !isTerminal(w) || size == 0 {
		return func() {}
	}
	const steps = 1000
	total := int64(steps)
	if size < 0 {
		total = -1
	}
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(w), progressbar.OptionSetWidth(24),
		progressbar.OptionSetPredictTime(size > 0), progressbar.OptionSetSpinnerChangeInterval(0))
	done, cleared := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleared)
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-done:
				_ = bar.Clear()
				return
			case <-tick:
			}
			published := f.published.Load()
			_, unacknowledged := f.services.Backlog()
			written := max(published-int64(unacknowledged), 0)
			bar.Describe(count(written, "message") + " written")
			if size > 0 && published > 0 {
				// The part of the input that is read, times the part of that which is written.
				part := float64(f.position.Load().bytes) / float64(size) * float64(written) / float64(published)
				_ = bar.Set64(min(int64(part*steps), steps-1))
			}
		}
	}()
	return func() {
		close(done)
		<-cleared
	}
}
