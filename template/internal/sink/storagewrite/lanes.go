package storagewrite

import (
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/retry"
	"github.com/driftsink/driftsink/template/internal/schema"
)

const (
	// maxLanes is a settled lane, one that is settling, the newest and a probe.
	maxLanes = 4
	// settleTime is how long a lane must have been accepted before its lag is taken to have stopped flapping.
	settleTime = 5 * time.Minute
	// maxProbeDoublings keeps probes about 3 seconds apart at most, which is what they add to a lag.
	maxProbeDoublings = 5
)

// lane is a descriptor for the first width columns of a table, and the connections that carry it.
type lane struct {
	owner          *lanes
	table          *schema.Table
	width          int
	descriptor     func() *descriptorpb.DescriptorProto
	descriptorSize func() int

	// The pool's lock guards these.
	connections []*connection
	accepted    time.Time     // when BigQuery first took the descriptor; zero for a probe
	served      *schema.Table // the last table that serves found true for
}

func newLane(owner *lanes, table *schema.Table, width int) *lane {
	l := &lane{owner: owner, table: table, width: width}
	l.descriptor = sync.OnceValue(func() *descriptorpb.DescriptorProto { return describe(table, width) })
	l.descriptorSize = sync.OnceValue(func() int { return proto.Size(l.descriptor()) })
	return l
}

// serves reports whether the lane's field numbers mean the same as those of rows fitted to table.
func (l *lane) serves(table *schema.Table) bool {
	if table != l.served && !agree(l.table, table, min(l.width, len(table.Columns))) {
		return false
	}
	l.served = table
	return true
}

// ceiling is a column that BigQuery did not know when it was last asked.
type ceiling struct {
	table *schema.Table
	width int // the column's index, which is the width below it
	err   error
	// Rows that need the column are not sent before nextProbe.
	nextProbe time.Time
	probes    int
}

// limits reports whether table has the unknown column, in the same place.
func (c *ceiling) limits(table *schema.Table) bool {
	return c != nil && agree(c.table, table, c.width+1)
}

// lanes is what is known about the descriptors that one table accepts. It does no I/O.
type lanes struct {
	ref     gcp.TableRef
	all     []*lane // from narrow to wide
	ceiling *ceiling
	// dropped lanes wait for the pool to close their connections.
	dropped  []*lane
	lastUsed time.Time
}

// choose returns the lane for a row of this width: the narrowest accepted one,
// or else a probe. It returns the ceiling's error if the row must wait.
func (t *lanes) choose(table *schema.Table, width int, mayProbe bool, now time.Time) (*lane, error) {
	t.lastUsed = now
	t.settle(table, now)
	for _, l := range t.all {
		if l.width >= width && !l.accepted.IsZero() && l.serves(table) {
			return l, nil
		}
	}
	want := len(table.Columns)
	if c := t.ceiling; c.limits(table) {
		if width <= c.width {
			want = c.width
		} else if !mayProbe || now.Before(c.nextProbe) {
			return nil, c.err
		}
	}
	for _, l := range t.all {
		if l.width == want && l.serves(table) {
			return l, nil
		}
	}
	return t.add(table, want), nil
}

// settle drops the lanes that are narrower than a settled one, which can take their rows.
func (t *lanes) settle(table *schema.Table, now time.Time) {
	for _, settled := range slices.Backward(t.all) {
		if !settled.accepted.IsZero() && now.Sub(settled.accepted) >= settleTime && settled.serves(table) {
			t.drop(func(l *lane) bool { return l.width < settled.width && l.serves(table) })
			return
		}
	}
}

func (t *lanes) add(table *schema.Table, width int) *lane {
	if len(t.all) == maxLanes {
		spare := t.all[maxLanes-2]
		if i := slices.IndexFunc(t.all, func(l *lane) bool { return !l.serves(table) }); i >= 0 {
			spare = t.all[i]
		}
		t.drop(func(l *lane) bool { return l == spare })
	}
	added := newLane(t, table, width)
	t.all = append(t.all, added)
	slices.SortStableFunc(t.all, func(a, b *lane) int { return a.width - b.width })
	return added
}

func (t *lanes) drop(unwanted func(*lane) bool) {
	t.all = slices.DeleteFunc(t.all, func(l *lane) bool {
		if !unwanted(l) {
			return false
		}
		t.dropped = append(t.dropped, l)
		return true
	})
}

// accept notes that BigQuery took a lane's descriptor.
func (t *lanes) accept(l *lane, now time.Time) {
	if l.accepted.IsZero() {
		l.accepted = now
	}
	if c := t.ceiling; c != nil && l.width > c.width && c.limits(l.table) {
		if slices.Contains(t.all, l) {
			t.ceiling = nil
		} else {
			// Another request on the lane was refused: the lag is flapping, and the next probe may well pass.
			c.probes, c.nextProbe = 0, now
		}
	}
}

// refuse notes that BigQuery does not know the column at this index of a lane.
func (t *lanes) refuse(refused *lane, index int, err error, now time.Time) {
	if !slices.Contains(t.all, refused) {
		return // another request on the lane had the same answer first
	}
	c := &ceiling{table: refused.table, width: index, err: err}
	if t.ceiling.limits(refused.table) && t.ceiling.width == index {
		c.probes = min(t.ceiling.probes+1, maxProbeDoublings)
	}
	c.nextProbe = now.Add(retry.Delay(retry.Transient, c.probes))
	t.ceiling = c
	t.drop(func(l *lane) bool { return l.width > index && c.limits(l.table) })
}
