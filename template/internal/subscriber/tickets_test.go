package subscriber

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

func TestAcknowledgesOnlyWhatNobodyHolds(t *testing.T) {
	s := &Subscriber{tickets: map[uint64]*ticket{}}
	got := s.receive([]*pubsubpb.ReceivedMessage{{AckId: "a"}, {AckId: "b"}, {AckId: "c"}, {AckId: "d"}})
	a, b, c, d := got[0].Ticket, got[1].Ticket, got[2].Ticket, got[3].Ticket
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(s.acks, want) {
			t.Fatalf("acknowledged %q, want %q", s.acks, want)
		}
	}
	s.Hold([]uint64{b, 0})
	loaded, lost := s.Group([]uint64{c, d}), s.Group([]uint64{d})
	s.Release([]uint64{a, b, c, d, 0})
	expect("a")

	s.tickets[b].expires = time.Now()
	if ids := s.expiring(); !slices.Equal(ids, []string{"b"}) {
		t.Errorf("extends %q, want only the lease that is running out", ids)
	}

	s.Release([]uint64{b})
	expect("a", "b")
	s.Abandon(lost)
	s.Release([]uint64{loaded})
	expect("a", "b", "c")
	if len(s.tickets) != 0 || s.bytes != 0 {
		t.Errorf("%d tickets and %d bytes are still held", len(s.tickets), s.bytes)
	}
}
