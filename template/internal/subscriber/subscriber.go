// Package subscriber reads a Pub/Sub subscription where Dataflow does not. It
// keeps each message leased until all who hold its ticket have released it,
// and only then acknowledges it. It knows nothing of Beam or BigQuery.
package subscriber

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/retry"
)

const (
	// maxBytes caps the messages that are read and not acknowledged. Those
	// that wait for a column or a load count, so it is far above one batch.
	maxBytes = 128 << 20
	// overhead is roughly what a message takes beside its data.
	overhead = 300
	// perCall is the most messages in a pull, and ids in another call.
	perCall = 1000
	// A message is known to be leased for Pub/Sub's least deadline. It is
	// extended by little, so that it comes again soon after a crash.
	firstLease = 10 * time.Second
	lease      = 20 * time.Second
	margin     = 7 * time.Second
)

// Delivery is a message and its ticket, of which the receiver holds one count.
type Delivery struct {
	message.Message
	Ticket uint64
}

// Subscriber reads one subscription. It is safe for concurrent use.
type Subscriber struct {
	client *pubsub.SubscriptionAdminClient
	name   string
	// changed wakes the goroutine that acknowledges; closed ends it.
	changed, closed chan struct{}
	done            sync.WaitGroup

	mu      sync.Mutex
	tickets map[uint64]*ticket
	last    uint64
	bytes   int
	acks    []string
}

// New starts to keep leases for a subscription, projects/P/subscriptions/S.
func New(client *pubsub.SubscriptionAdminClient, name string) *Subscriber {
	s := &Subscriber{
		client: client, name: name, tickets: map[uint64]*ticket{},
		changed: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	s.done.Go(s.keepAcknowledging)
	s.done.Go(s.keepLeases)
	return s
}

// Close sends the last acknowledgements. Messages that are still held will be delivered again.
func (s *Subscriber) Close() {
	close(s.closed)
	s.done.Wait()
}

// Read calls send with batches of messages until ctx ends. It fails only if the subscription does not exist.
func (s *Subscriber) Read(ctx context.Context, send func([]Delivery)) error {
	for failures := 0; ctx.Err() == nil; {
		if s.full() {
			_ = retry.Sleep(ctx, 20*time.Millisecond) // The loop's condition sees the end.
			continue
		}
		reply, err := s.client.Pull(ctx, &pubsubpb.PullRequest{Subscription: s.name, MaxMessages: perCall})
		switch class := retry.Classify(err); {
		case err == nil:
			if failures = 0; len(reply.GetReceivedMessages()) > 0 {
				send(s.receive(reply.GetReceivedMessages()))
			}
		case class == retry.NotFound:
			return fmt.Errorf("subscription %s not found: create it, or correct pubsub_subscription: %w", s.name, err)
		case ctx.Err() == nil:
			if failures > 1 {
				slog.Warn("stalled: cannot read the subscription; backing off", "subscription", s.name, "cause", class.String(), "error", err.Error())
			}
			_ = retry.Sleep(ctx, retry.Delay(class, failures))
			failures++
		}
	}
	return nil
}

func (s *Subscriber) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes >= maxBytes
}

func (s *Subscriber) receive(received []*pubsubpb.ReceivedMessage) []Delivery {
	deliveries, tickets := make([]Delivery, len(received)), make([]ticket, len(received))
	expires := time.Now().Add(firstLease)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range received {
		m := r.GetMessage()
		tickets[i] = ticket{holders: 1, ackID: r.GetAckId(), bytes: len(m.GetData()) + overhead, expires: expires}
		s.bytes += tickets[i].bytes
		deliveries[i] = Delivery{
			message.Message{ID: m.GetMessageId(), PublishTime: m.GetPublishTime().AsTime(), Attributes: m.GetAttributes(), Data: m.GetData()},
			s.add(&tickets[i]),
		}
	}
	return deliveries
}

func (s *Subscriber) keepAcknowledging() {
	for open := true; open; {
		select {
		case <-s.changed:
		case <-s.closed:
			open = false
		}
		s.mu.Lock()
		acks := s.acks
		s.acks = nil
		s.mu.Unlock()
		s.inCalls("acknowledge", acks, func(ctx context.Context, ids []string) error {
			return s.client.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: s.name, AckIds: ids})
		})
	}
}

func (s *Subscriber) keepLeases() {
	for {
		select {
		case <-time.After(time.Second):
		case <-s.closed:
			return
		}
		s.inCalls("extend the lease of", s.expiring(), func(ctx context.Context, ids []string) error {
			return s.client.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{
				Subscription: s.name, AckIds: ids, AckDeadlineSeconds: int32(lease / time.Second),
			})
		})
	}
}

func (s *Subscriber) expiring() (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, t := range s.tickets {
		if t.ackID != "" && t.expires.Sub(now) < margin {
			ids, t.expires = append(ids, t.ackID), now.Add(lease)
		}
	}
	return ids
}

// inCalls gives up after a few attempts: the worst that follows is a duplicate.
func (s *Subscriber) inCalls(what string, ids []string, call func(context.Context, []string) error) {
	for part := range slices.Chunk(ids, perCall) {
		ctx, cancel := context.WithTimeout(context.Background(), lease)
		err := retry.Do(ctx, 4, func(ctx context.Context) error { return call(ctx, part) })
		cancel()
		if err != nil {
			slog.Warn("cannot "+what+" messages; they may be delivered again", "subscription", s.name, "error", err.Error())
			return
		}
	}
}
