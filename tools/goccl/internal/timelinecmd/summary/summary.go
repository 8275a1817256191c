// Package summary works out where a run's time went. Times are microseconds.
package summary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// HighShare is the share of communication over which a run is flagged.
const HighShare = 0.30

// Summary is also the command's JSON, so its fields keep their names.
type Summary struct {
	Jobs          []*trace.Job `json:"jobs"`
	LeftOut       []*trace.Job `json:"left_out"`
	Began         time.Time    `json:"began"`
	From          float64      `json:"from_us"`
	To            float64      `json:"to_us"`
	Hosts         int          `json:"hosts"`
	Communication Share        `json:"communication"`
	Stragglers    []*Rank      `json:"stragglers"`
	Ranks         []*Rank      `json:"ranks"` // one for each lane
	Bandwidth     []Bandwidth  `json:"bandwidth"`
	Incomplete    []Incomplete `json:"incomplete"`
	Recoveries    []*Recovery  `json:"recoveries"`
	Warnings      []*Warning   `json:"warnings"`
	Dropped       int64        `json:"dropped_events"`
	Notes         []string     `json:"notes"`
}

// Share has fractions of a rank's time, from its first event to its last.
type Share struct {
	Total   float64 `json:"share"`
	Within  float64 `json:"within_hosts"`
	Between float64 `json:"between_hosts"`
	High    bool    `json:"high"`
}

// Rank sums up a lane.
type Rank struct {
	Rank          int     `json:"rank"`
	Label         string  `json:"label"`
	Host          string  `json:"host"`
	PID           int     `json:"pid"`
	Span          float64 `json:"span_us"`
	Calls         int64   `json:"calls"`
	Communication Share   `json:"communication"`
	Wait          float64 `json:"wait_us"`
	Moving        float64 `json:"moving_us"`
	Shm           int64   `json:"shm_bytes"`
	TCP           int64   `json:"tcp_bytes"`
	Net           int64   `json:"net_bytes"`
	Late          float64 `json:"late_us"`
	Compared      int64   `json:"compared_calls"`
	Last          int64   `json:"last_calls"`
	Straggler     bool    `json:"straggler"`
	// LateBy is Late for each of the lane's calls.
	LateBy []float64 `json:"-"`
}

// A Warning is one text, from all the ranks that gave it.
type Warning struct {
	At    float64 `json:"at_us"`
	Text  string  `json:"text"`
	Ranks []int   `json:"ranks"`
}

// Of sums up a run.
func Of(run *trace.Run) *Summary {
	s := &Summary{
		Jobs: run.Jobs, LeftOut: run.LeftOut, Began: run.Began(), From: run.From, To: run.To,
		Notes: append([]string{}, run.Notes...),
	}
	hosts := map[string]bool{}
	var span, busy, between float64
	var dropping []int
	for _, lane := range run.Lanes {
		rank := totals(lane)
		laneBusy, laneBetween := union(lane)
		rank.Communication = share(laneBusy, laneBetween, rank.Span)
		span, busy, between = span+rank.Span, busy+laneBusy, between+laneBetween
		s.Ranks, hosts[lane.Host] = append(s.Ranks, rank), true
		if lane.Dropped > 0 {
			s.Dropped, dropping = s.Dropped+lane.Dropped, append(dropping, lane.Rank)
		}
	}
	s.Hosts, s.Communication = len(hosts), share(busy, between, span)
	if s.Dropped > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("the profiler dropped %s on %s, so counts and shares are too low",
			words.Counted(int(s.Dropped), "event"), trace.NameRanks(dropping)))
	}
	late, sizes := newLateness(run, s.Ranks), bandwidths{}
	eachMeeting(run, func(m meeting) {
		late.add(m)
		sizes.add(m)
	})
	sizes.addTransfers(run)
	s.Stragglers, s.Bandwidth = stragglers(s.Ranks), sizes.rows()
	s.Incomplete, s.Recoveries, s.Warnings = incomplete(run), recoveries(run), warnings(run)
	return s
}

func totals(lane *trace.Lane) *Rank {
	r := &Rank{
		Rank: lane.Rank, Label: lane.Label, Host: lane.Host, PID: lane.Process,
		Span: lane.Last - lane.First, LateBy: make([]float64, len(lane.Calls)),
	}
	for _, c := range lane.Calls {
		r.Calls, r.Wait, r.Moving = r.Calls+c.Count, r.Wait+c.Wait, r.Moving+c.Moving
		r.Shm, r.TCP, r.Net = r.Shm+c.Shm, r.TCP+c.TCP, r.Net+c.Net
	}
	return r
}

func share(busy, between, span float64) Share {
	if span == 0 {
		return Share{}
	}
	return Share{Total: busy / span, Within: (busy - between) / span, Between: between / span, High: busy/span > HighShare}
}

// union returns the time that a lane spent in at least one call, and the part
// of it that is due to other hosts. Merged calls are spread evenly over their event.
func union(lane *trace.Lane) (busy, between float64) {
	type edge struct {
		at, inside, between float64
		open                int
	}
	edges := make([]edge, 0, 2*len(lane.Calls))
	for _, c := range lane.Calls {
		if inside := c.Inside(); inside > 0 {
			in, far := inside/c.Dur, min(c.Between, inside)/c.Dur
			edges = append(edges, edge{max(c.Start, lane.First), in, far, 1}, edge{c.End(), -in, -far, -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	var now edge
	for _, e := range edges {
		if now.open > 0 && now.inside > 0 {
			covered := (e.at - now.at) * min(now.inside, 1)
			busy, between = busy+covered, between+covered*min(max(now.between/now.inside, 0), 1)
		}
		now = edge{e.at, now.inside + e.inside, now.between + e.between, now.open + e.open}
	}
	return busy, between
}

func warnings(run *trace.Run) []*Warning {
	all, byText := []*Warning{}, map[string]*Warning{}
	for _, lane := range run.Lanes {
		for _, instant := range lane.Instants {
			if !instant.Warning {
				continue
			}
			w := byText[instant.Text]
			if w == nil {
				w = &Warning{At: instant.At, Text: instant.Text}
				all, byText[w.Text] = append(all, w), w
			}
			w.At, w.Ranks = min(w.At, instant.At), slices.Compact(append(w.Ranks, lane.Rank))
		}
	}
	slices.SortStableFunc(all, func(a, b *Warning) int { return cmp.Compare(a.At, b.At) })
	return all
}
