package pipeline

import (
	"strconv"
	"strings"
	"time"

	"github.com/driftsink/driftsink/template/internal/deliver"
)

// stage names the steps that work can be queued for, in the graph's order.
type stage int

const (
	stageFit stage = iota
	stageEvolve
	stageWait
	stageLoad
	stageLate
	stageCount
)

const (
	// chunkBytes is the size at which a chunk is closed.
	chunkBytes = 4 << 20
	// A worker sends shardBytes to one of a table's shards, then moves to the
	// next. So little traffic makes few files, and much makes no hot key.
	shards     = 32
	shardBytes = firingBytes
	// fixedKey is for dead letters and changes; the keys of tables have a ":".
	fixedKey = "fixed"
)

// tableKey is the key of the steps that see all of one table's work.
func tableKey(lane string) string { return ":" + lane }

func laneOf(key string) string {
	_, lane, _ := strings.Cut(key, ":")
	return lane
}

// shardKey is the key of the wait step for some bytes of a table.
func (s *site) shardKey(lane string, bytes int) string {
	shard := s.handedOn.Add(int64(bytes)) / shardBytes
	if s.period > 0 {
		// The last period's shard is then left in peace while it stages its file.
		shard += time.Since(time.Unix(0, 0).Truncate(s.period)).Nanoseconds() / int64(s.period)
	}
	return strconv.FormatInt(shard%shards, 10) + tableKey(lane)
}

// packer gathers items into chunks, by table, and holds their tickets from then on.
type packer struct {
	site *site
	// send takes a chunk and its key.
	send func(key string, chunk []byte)
	// sharded gives a table's chunks the keys of the wait step.
	sharded bool
	open    map[string]*pack
	order   []string
}

type pack struct {
	items []deliver.Item
	bytes int
}

// packerTo returns a packer whose chunks are emitted to a stage.
func (s *site) packerTo(next stage, emit func(string, []byte)) *packer {
	return &packer{site: s, sharded: next != stageEvolve, send: func(key string, chunk []byte) {
		s.run.sent(next, 1)
		emit(key, chunk)
	}}
}

func (p *packer) add(lane string, it deliver.Item) {
	key := tableKey(lane)
	if it.Fixed() {
		key = fixedKey
	}
	open := p.open[key]
	if open == nil {
		if p.open == nil {
			p.open = map[string]*pack{}
		}
		open = &pack{}
		p.open[key], p.order = open, append(p.order, key)
	}
	open.items = append(open.items, it)
	if open.bytes += it.Weight(); open.bytes >= chunkBytes {
		p.close(key)
	}
}

func (p *packer) close(key string) {
	open := p.open[key]
	if len(open.items) == 0 {
		return
	}
	p.site.run.hold(open.items)
	if p.sharded && key != fixedKey {
		key = p.site.shardKey(laneOf(key), open.bytes)
	}
	p.send(key, deliver.EncodeChunk(open.items))
	*open = pack{}
}

func (p *packer) flush() {
	for _, key := range p.order {
		p.close(key)
	}
}
