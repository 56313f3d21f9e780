package deliver

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftsink/driftsink/template/internal/retry"
)

// step is something that is done for a table and can fail; it reads well after "cannot".
type step string

const (
	stepRead   step = "read the table's schema"
	stepWrite  step = "write to the table"
	stepChange step = "change the table's schema"
	stepRefit  step = "change the schema for waiting rows"
	stepStage  step = "stage a file"
	stepLoad   step = "load files"
	stepShare  step = "reach temp_location"
	stepOther  step = "go on while another worker is stalled"
	stepLag    step = "get BigQuery to accept the new columns"
)

const (
	// routedBudget is how many bytes for stalled tables a worker hands on
	// while it reads for the others. With one table there are no others.
	routedBudget = 64 << 20
	// forgetAfter ends a stall that nothing here has retried: its work has moved to another worker.
	forgetAfter = 90 * time.Second
	logEvery    = 30 * time.Second
	// Under a quota some writes pass, and each ends the stall. So reading also
	// pauses while over spillBudget bytes of failed rows were handed on lately.
	spillBudget   = 2 * routedBudget
	spillHalfLife = 5 * time.Minute
	// lagLimit is how long BigQuery may refuse every waiting row before that counts as a stall.
	lagLimit = 15 * time.Minute
)

// Breaker knows which tables are stalled, logs why, and tells the reader when
// to stop, so that the backlog stays in Pub/Sub instead of in the job's state.
type Breaker struct {
	budget   int
	any      atomic.Bool // there is a stall; spares the lock otherwise
	spilling atomic.Bool

	mu      sync.Mutex
	stalls  map[stallKey]*stall
	parked  map[string]int // by stalled table
	lagging map[string]span
	// spilled is the bytes of failed rows that were handed on, halved each spillHalfLife since spilledAt.
	spilled   float64
	spilledAt time.Time
}

type span struct{ first, last time.Time }

type stallKey struct {
	table string
	step  step
}

type stall struct {
	since, logged, retryAt time.Time
	attempts               int
	// held means that only a later stage can retry it, so the reader waits for that.
	held bool
}

func newBreaker(routed bool) *Breaker {
	b := &Breaker{stalls: map[stallKey]*stall{}, parked: map[string]int{}, lagging: map[string]span{}}
	if routed {
		b.budget = routedBudget
	}
	return b
}

// fail records a failure and returns how long to back off, which is at least atLeast.
func (b *Breaker) fail(table string, s step, err error, held bool, atLeast time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, class := time.Now(), retry.Classify(err)
	st := b.stalls[stallKey{table, s}]
	if st == nil {
		st = &stall{since: now}
		b.stalls[stallKey{table, s}] = st
		b.any.Store(true)
	}
	// Many writers that fail together are one attempt.
	if !now.Before(st.retryAt) {
		st.retryAt = now.Add(max(retry.Delay(class, st.attempts), atLeast))
		st.attempts++
	}
	st.held = held
	// A single hiccup is routine.
	if passing := class == retry.Transient || class == retry.RateLimit; (st.attempts > 2 || !passing || s == stepLoad) && now.Sub(st.logged) > logEvery {
		st.logged = now
		slog.Warn("stalled: cannot "+string(s)+"; backing off, nothing is lost", "table", table, "cause", class.String(),
			"error", err.Error(), "stalled_for", now.Sub(st.since).Round(time.Second))
	}
	return st.retryAt.Sub(now)
}

func (b *Breaker) pass(table string, s step) {
	if !b.any.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if st := b.stalls[stallKey{table, s}]; st != nil {
		if !st.logged.IsZero() {
			slog.Info("resumed: can "+string(s)+" again", "table", table, "stalled_for", time.Since(st.since).Round(time.Second))
		}
		b.remove(stallKey{table, s})
	}
}

// extend keeps a stall, if there is one, from being forgotten while its retry is under way.
func (b *Breaker) extend(table string, s step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if st := b.stalls[stallKey{table, s}]; st != nil {
		st.retryAt = time.Now()
	}
}

func (b *Breaker) remove(key stallKey) {
	delete(b.stalls, key)
	if !b.hasStall(key.table) {
		delete(b.parked, key.table)
	}
	b.any.Store(len(b.stalls) > 0)
}

func (b *Breaker) hasStall(table string) bool {
	for key := range b.stalls {
		if key.table == table {
			return true
		}
	}
	return false
}

// lag records whether BigQuery refused all of a table's waiting rows as unknown, which err then says.
func (b *Breaker) lag(table string, err error) {
	b.mu.Lock()
	now, lag := time.Now(), b.lagging[table]
	if now.Sub(lag.last) > forgetAfter {
		lag.first = now
	}
	if b.lagging[table] = (span{lag.first, now}); err == nil {
		delete(b.lagging, table)
	}
	b.mu.Unlock()
	if err == nil {
		b.pass(table, stepLag)
	} else if now.Sub(lag.first) > lagLimit {
		b.fail(table, stepLag, err, true, 0)
	}
}

// Park counts a leftover that the reader hands on, if it failed or its table is stalled.
func (b *Breaker) Park(o *Leftover) {
	if o.Why != Failed && !b.any.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hasStall(o.Table) {
		b.parked[o.Table] += o.Size()
	}
	if o.Why != Failed {
		return
	}
	b.spilled, b.spilledAt = b.spilledNow()+float64(o.Size()), time.Now()
	if b.spilled > spillBudget && !b.spilling.Swap(true) {
		slog.Warn("stalled: many writes fail although some pass; reading pauses so that waiting rows can catch up", "table", o.Table)
	}
}

func (b *Breaker) spilledNow() float64 {
	return b.spilled * math.Exp2(-float64(time.Since(b.spilledAt))/float64(spillHalfLife))
}

func (b *Breaker) isSpilling() bool {
	if !b.spilling.Load() {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	// The margin makes pauses few and long, rather than one for each bundle.
	b.spilling.Store(b.spilledNow() > 0.9*spillBudget)
	return b.spilling.Load()
}

// Open reports whether the reader must hand on nothing more for stalled tables.
func (b *Breaker) Open() bool {
	open, _ := b.state()
	return open
}

// state also says whether it is too early for the reader to try.
func (b *Breaker) state() (open, blocked bool) {
	if !b.any.Load() {
		return false, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now, parked := time.Now(), 0
	for key, st := range b.stalls {
		if now.Sub(st.retryAt) > forgetAfter {
			b.remove(key)
		} else if st.held || now.Before(st.retryAt) {
			blocked = true
		}
	}
	for _, bytes := range b.parked {
		parked += bytes
	}
	open = len(b.stalls) > 0 && parked >= b.budget
	return open, open && blocked
}

// Wait blocks the reader while the breaker is open, until it is time to try again.
func (b *Breaker) Wait(ctx context.Context) error {
	for {
		if _, blocked := b.state(); !blocked && !b.isSpilling() {
			return nil
		}
		if err := retry.Sleep(ctx, retry.FirstDelay/2); err != nil {
			return err
		}
	}
}

// Backoff returns whether a table is stalled, and how long until it should be tried again.
func (b *Breaker) Backoff(table string) (wait time.Duration, stalled bool) {
	if !b.any.Load() {
		return 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, st := range b.stalls {
		if key.table == table {
			stalled = true
			// A failing load or patch is no reason to hold back a write.
			if !st.held {
				wait = max(wait, time.Until(st.retryAt))
			}
		}
	}
	return wait, stalled
}

// lasting returns the tables that a later stage here has had stalled for longer than age.
func (b *Breaker) lasting(age time.Duration) (tables []string) {
	b.state() // Forgets old stalls.
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, st := range b.stalls {
		if st.held && key.step != stepShare && key.step != stepOther && time.Since(st.since) > age {
			tables = append(tables, key.table)
		}
	}
	return tables
}
