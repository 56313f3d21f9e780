package bq

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Stats counts what a server has seen since it was opened.
type Stats struct {
	// Requests counts requests by method, refused ones included.
	Requests map[string]int64 `json:"requests"`
	// Faults counts injected faults by kind: server_error, rate_limit,
	// dropped_connection, lost_reply and failed_load.
	Faults map[string]int64 `json:"faults"`
	// Tables is keyed by bare table id.
	Tables map[string]TableStats `json:"tables"`
	// Connections counts AppendRows connections, and OpenConnections those not yet ended.
	Connections     int64 `json:"connections"`
	OpenConnections int64 `json:"open_connections"`
}

// TableStats counts what happened to one table or view.
type TableStats struct {
	// Rows counts the rows written, in any way.
	Rows int64 `json:"rows"`
	// Patches counts successful patches and updates.
	Patches int64     `json:"patches"`
	Loads   []LoadJob `json:"loads"`
}

// LoadJob is one finished load job.
type LoadJob struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Files      int       `json:"files"`
	Rows       int64     `json:"rows"`
	BadRecords int64     `json:"bad_records"`
	// Failure is the reason of the job's error, or "" if it succeeded.
	Failure string `json:"failure,omitempty"`
}

type recorder struct {
	mu    sync.Mutex
	stats Stats
}

func newRecorder() *recorder {
	return &recorder{stats: Stats{Requests: map[string]int64{}, Faults: map[string]int64{}, Tables: map[string]TableStats{}}}
}

func (r *recorder) record(change func(*Stats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.stats)
}

func (r *recorder) request(method string) { r.record(func(s *Stats) { s.Requests[method]++ }) }

func (r *recorder) fault(f fault) { r.record(func(s *Stats) { s.Faults[string(f)]++ }) }

// table adds to a table's counts.
func (r *recorder) table(name string, more TableStats) {
	r.record(func(s *Stats) {
		t := s.Tables[name]
		s.Tables[name] = TableStats{t.Rows + more.Rows, t.Patches + more.Patches, append(t.Loads, more.Loads...)}
	})
}

// Stats returns a copy of the counts.
func (s *Server) Stats() (out Stats) {
	s.stats.record(func(now *Stats) {
		out = *now
		out.Requests, out.Faults, out.Tables = maps.Clone(now.Requests), maps.Clone(now.Faults), maps.Clone(now.Tables)
		for name, t := range out.Tables {
			t.Loads = slices.Clone(t.Loads)
			out.Tables[name] = t
		}
	})
	return out
}
