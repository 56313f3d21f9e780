package subscriber

import "time"

// ticket stands for a message, or for a group of other tickets. The number
// zero is no ticket, and every method passes over it.
type ticket struct {
	holders   int
	abandoned bool

	ackID   string
	bytes   int
	expires time.Time

	members []uint64
}

func (s *Subscriber) add(t *ticket) uint64 {
	s.last++
	s.tickets[s.last] = t
	return s.last
}

// Hold adds a holder to each ticket.
func (s *Subscriber) Hold(tickets []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, number := range tickets {
		if t := s.tickets[number]; t != nil {
			t.holders++
		}
	}
}

// Group returns a ticket, with one holder, that holds the others for as long as it is held.
func (s *Subscriber) Group(members []uint64) uint64 {
	s.Hold(members)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(&ticket{holders: 1, members: members})
}

// Release takes a holder from each ticket. A message with none left is acknowledged.
func (s *Subscriber) Release(tickets []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(tickets, false)
}

// Abandon is Release for a message that was not written, and so must come again.
func (s *Subscriber) Abandon(number uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release([]uint64{number}, true)
}

func (s *Subscriber) release(tickets []uint64, abandon bool) {
	for _, number := range tickets {
		t := s.tickets[number]
		if t == nil {
			continue
		}
		t.abandoned = t.abandoned || abandon
		if t.holders--; t.holders > 0 {
			continue
		}
		delete(s.tickets, number)
		s.bytes -= t.bytes
		if t.members != nil {
			s.release(t.members, t.abandoned)
		} else if t.ackID != "" && !t.abandoned {
			s.acks = append(s.acks, t.ackID)
		}
	}
	if len(s.acks) > 0 {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}
