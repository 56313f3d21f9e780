package storagewrite

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/schema"
)

const (
	// A lane gets one more connection, up to laneConnections, when each has busyUsers writers waiting on it.
	laneConnections = 4
	busyUsers       = 8
	// maxConnections bounds the idle ones; those in use are bounded by the number of writers.
	maxConnections = 512
	// idleTime is well below the 10 minutes after which BigQuery closes a connection.
	idleTime = 2 * time.Minute
)

var errClosed = errors.New("the sink is closed")

// pool holds the connections that all writers of a process share.
type pool struct {
	clients *gcp.Clients
	project string
	ctx     context.Context
	cancel  context.CancelFunc

	mu     sync.Mutex
	tables map[gcp.TableRef]*lanes
	open   map[*connection]bool // those that are not retired
}

func newPool(clients *gcp.Clients, project string) *pool {
	p := &pool{clients: clients, project: project, tables: map[gcp.TableRef]*lanes{}, open: map[*connection]bool{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	go func() {
		ticker := time.NewTicker(idleTime / 4)
		defer ticker.Stop()
		for {
			select {
			case now := <-ticker.C:
				p.sweep(now)
			case <-p.ctx.Done():
				return
			}
		}
	}()
	return p
}

// acquire returns a connection for rows of this width, which the caller releases.
// If such rows must wait for a column, it returns none, and why.
func (p *pool) acquire(ref gcp.TableRef, table *schema.Table, width int, mayProbe bool) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, errClosed
	}
	t := p.tables[ref]
	if t == nil {
		t = &lanes{ref: ref}
		p.tables[ref] = t
	}
	l, err := t.choose(table, width, mayProbe, time.Now())
	p.retireDropped(t)
	if err != nil {
		return nil, err
	}
	var c *connection
	if len(l.connections) > 0 {
		c = slices.MinFunc(l.connections, func(a, b *connection) int { return a.users - b.users })
	}
	if c == nil || c.users >= busyUsers && !l.accepted.IsZero() && len(l.connections) < laneConnections {
		c = p.connect(l)
	}
	c.users++
	return c, nil
}

func (p *pool) connect(l *lane) *connection {
	if len(p.open) >= maxConnections {
		var oldest *connection
		for c := range p.open {
			if c.users == 0 && (oldest == nil || c.lastUsed.Before(oldest.lastUsed)) {
				oldest = c
			}
		}
		if oldest != nil {
			p.retire(oldest)
		}
	}
	c := &connection{lane: l}
	c.ctx, c.cancel = context.WithCancel(p.ctx)
	l.connections = append(l.connections, c)
	p.open[c] = true
	return c
}

// retain adds a user to a connection that has one.
func (p *pool) retain(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users++
}

func (p *pool) release(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	c.lastUsed = time.Now()
	if c.retired && c.users == 0 {
		go c.close()
	}
}

// learn applies the answer to a request, which was written or refused row by row if err is nil.
// guess is the column to blame if BigQuery finds extra fields and does not say which.
func (p *pool) learn(c *connection, err error, guess int) {
	l, t, extra := c.lane, c.lane.owner, -1
	if err != nil && hasExtraFields(err) {
		if extra = firstExtra(err, l.table, l.width); extra < 0 {
			extra = guess
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		t.accept(l, time.Now())
	case extra >= 0:
		t.refuse(l, extra, err, time.Now())
	case isMismatch(err):
		t.drop(func(other *lane) bool { return other == l })
	default:
		p.retire(c)
	}
	p.retireDropped(t)
}

func (p *pool) retireDropped(t *lanes) {
	for _, l := range t.dropped {
		for len(l.connections) > 0 {
			p.retire(l.connections[0])
		}
	}
	t.dropped = nil
}

// retire gives a connection no more users, and closes it after the last.
func (p *pool) retire(c *connection) {
	if c.retired {
		return
	}
	c.retired = true
	delete(p.open, c)
	c.lane.connections = slices.DeleteFunc(c.lane.connections, func(other *connection) bool { return other == c })
	if c.users == 0 {
		go c.close()
	}
}

// sweep closes idle connections, and forgets tables that have none left.
func (p *pool) sweep(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.open {
		if c.users == 0 && now.Sub(c.lastUsed) >= idleTime {
			p.retire(c)
		}
	}
	for ref, t := range p.tables {
		if now.Sub(t.lastUsed) >= idleTime && !slices.ContainsFunc(t.all, func(l *lane) bool { return len(l.connections) > 0 }) {
			delete(p.tables, ref)
		}
	}
}

// Close aborts what is in flight, and closes every connection.
func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	for c := range p.open {
		p.retire(c)
	}
	return nil
}
