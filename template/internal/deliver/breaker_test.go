package deliver

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errOutage = errors.New("connection refused")

func waited(t *testing.T, b *Breaker) time.Duration {
	t.Helper()
	start := time.Now()
	if err := b.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	return time.Since(start)
}

func leftover(table string, why Why, size int) *Leftover {
	o := &Leftover{Table: table, Why: why}
	o.Data = make([]byte, size)
	return o
}

// The clock in these tests is synctest's.
func TestBreaker(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"a failed write blocks until its retry, and stays open until it passes": func(t *testing.T) {
			b := newBreaker(false)
			b.fail("a", stepWrite, errOutage, false, time.Second)
			if got := waited(t, b); got != time.Second || !b.Open() {
				t.Errorf("waited %v, open %v", got, b.Open())
			}
			if b.pass("a", stepWrite); b.Open() {
				t.Error("still open")
			}
		},
		"a later stage's failure blocks until that stage passes": func(t *testing.T) {
			b := newBreaker(false)
			b.fail("a", stepLoad, errOutage, true, 0)
			time.AfterFunc(time.Minute-time.Millisecond, func() { b.pass("a", stepLoad) })
			if got := waited(t, b); got != time.Minute {
				t.Errorf("waited %v", got)
			}
		},
		"a stall whose work has moved away is forgotten": func(t *testing.T) {
			b := newBreaker(false)
			b.fail("a", stepLoad, errOutage, true, time.Second)
			if got := waited(t, b).Round(time.Second); got != 91*time.Second || b.Open() {
				t.Errorf("waited %v, open %v", got, b.Open())
			}
		},
		"with routing, reading stops only when the budget is spent": func(t *testing.T) {
			b := newBreaker(true)
			b.fail("a", stepWrite, errOutage, false, 0)
			b.Park(leftover("healthy", Waiting, routedBudget))
			if b.Park(leftover("a", Waiting, routedBudget-1000)); b.Open() {
				t.Error("open within the budget")
			}
			if b.Park(leftover("a", Waiting, 1000)); !b.Open() {
				t.Error("closed past the budget")
			}
		},
		"failed rows pause reading even if other writes pass": func(t *testing.T) {
			b := newBreaker(false)
			for range 3 {
				if got := waited(t, b); got != 0 {
					t.Fatalf("waited %v within the budget", got)
				}
				b.fail("a", stepWrite, errOutage, false, 0)
				b.pass("a", stepWrite)
				b.Park(leftover("a", Failed, spillBudget*3/10))
			}
			b.Park(leftover("a", Failed, spillBudget*9/10))
			if got := waited(t, b).Round(time.Second); got != spillHalfLife {
				t.Errorf("waited %v", got)
			}
		},
		"an old lag does not count towards a new one": func(t *testing.T) {
			b := newBreaker(false)
			b.lag("a", errOutage)
			time.Sleep(time.Hour)
			if b.lag("a", errOutage); b.Open() {
				t.Error("open")
			}
		},
		"lag without end is a stall": func(t *testing.T) {
			b := newBreaker(false)
			for range 16 {
				if b.lag("a", errOutage); b.Open() {
					t.Fatal("open within the limit")
				}
				time.Sleep(time.Minute)
			}
			if b.lag("a", errOutage); !b.Open() {
				t.Error("closed past the limit")
			}
			if b.lag("a", nil); b.Open() {
				t.Error("open after a row was accepted")
			}
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
	}
}
