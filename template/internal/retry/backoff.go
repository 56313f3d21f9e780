package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// The bounds of a back-off, and the deadline of one call.
const (
	FirstDelay  = 100 * time.Millisecond
	MaxDelay    = 10 * time.Second
	CallTimeout = time.Minute

	firstQuotaDelay = 2 * time.Second
	maxQuotaDelay   = time.Minute
)

// Delay returns how long to wait after a failed attempt, counted from 0. It
// is between half and all of a bound that doubles with each attempt.
func Delay(class Class, attempt int) time.Duration {
	first, most := FirstDelay, MaxDelay
	if class == Quota {
		first, most = firstQuotaDelay, maxQuotaDelay
	}
	bound := min(first<<min(max(attempt, 0), 16), most)
	return bound/2 + rand.N(bound/2)
}

// Do makes a call, each time with a deadline, up to attempts times while it
// fails as Transient or RateLimit. It returns the last call's error.
func Do(ctx context.Context, attempts int, call func(context.Context) error) error {
	for attempt := 0; ; attempt++ {
		callCtx, cancel := context.WithTimeout(ctx, CallTimeout)
		err := call(callCtx)
		cancel()
		if err == nil || attempt+1 >= attempts {
			return err
		}
		if class := Classify(err); class != Transient && class != RateLimit || Sleep(ctx, Delay(class, attempt)) != nil {
			return err
		}
	}
}

// Sleep waits for d, or returns the context's error as soon as it ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err()
}
