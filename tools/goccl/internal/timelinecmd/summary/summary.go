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

// Summary says where a run's time went. It is also the command's JSON output, so its keys must not change.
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

// Share gives the fractions of a rank's time that went to communication. A rank's time runs from its first event
// to its last.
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
	// LateForTransfers is the part of Late in which only sends and receives waited for the rank.
	LateForTransfers float64 `json:"late_for_transfers_us"`
	// HeldUp has the ranks whose sends and receives wait mostly for this straggler, directly or through others.
	HeldUp []int `json:"held_up,omitempty"`
	// LateBy is Late for each of the lane's calls.
	LateBy []float64 `json:"-"`

	exchanges   bool    // whether it has a transfer with another lane
	awaits      *Rank   // the rank that its transfers wait for most, or nil
	unexplained float64 // its waits in transfers for ranks that the traces do not show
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
		laneBusy, laneBetween := busyTime(lane)
		rank.Communication = share(laneBusy, laneBetween, rank.Span)
		span += rank.Span
		busy += laneBusy
		between += laneBetween
		s.Ranks = append(s.Ranks, rank)
		hosts[lane.Host] = true
		if lane.Dropped > 0 {
			s.Dropped += lane.Dropped
			dropping = append(dropping, lane.Rank)
		}
	}
	s.Hosts = len(hosts)
	s.Communication = share(busy, between, span)
	if s.Dropped > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("the profiler dropped %s on %s, so counts and shares are too low",
			words.Counted(int(s.Dropped), "event"), trace.NameRanks(dropping)))
	}
	late, sizes := newLateness(run, s.Ranks), bandwidths{}
	eachMatch(run, func(m match) {
		late.add(m)
		sizes.add(m)
	})
	sizes.addTransfers(run)
	late.addTransfers()
	s.Stragglers = stragglers(s.Ranks)
	findHeldUp(s.Ranks)
	s.Bandwidth = sizes.rows()
	s.Incomplete = incomplete(run)
	s.Recoveries = recoveries(run)
	s.Warnings = warnings(run)
	return s
}

func totals(lane *trace.Lane) *Rank {
	r := &Rank{
		Rank: lane.Rank, Label: lane.Label, Host: lane.Host, PID: lane.Process,
		Span: lane.Last - lane.First, LateBy: make([]float64, len(lane.Calls)),
	}
	for _, c := range lane.Calls {
		r.Calls += c.Count
		r.Wait += c.Wait
		r.Moving += c.Moving
		r.Shm += c.Shm
		r.TCP += c.TCP
		r.Net += c.Net
	}
	return r
}

func share(busy, between, span float64) Share {
	if span == 0 {
		return Share{}
	}
	return Share{Total: busy / span, Within: (busy - between) / span, Between: between / span, High: busy/span > HighShare}
}

// busyTime returns the time that a lane spent in at least one call, and the part
// of it that is due to other hosts. Merged calls are spread evenly over their event.
func busyTime(lane *trace.Lane) (busy, between float64) {
	type edge struct {
		at, inside, between float64
		open                int
	}
	edges := make([]edge, 0, 2*len(lane.Calls))
	for _, c := range lane.Calls {
		if inside := c.Inside(); inside > 0 {
			in := c.Density()
			remote := in * min(c.Between, inside) / inside
			edges = append(edges, edge{max(c.Foreground(), lane.First), in, remote, 1}, edge{c.End(), -in, -remote, -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	var now edge
	for _, e := range edges {
		if now.open > 0 && now.inside > 0 {
			covered := (e.at - now.at) * min(now.inside, 1)
			busy += covered
			between += covered * min(max(now.between/now.inside, 0), 1)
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
				all = append(all, w)
				byText[w.Text] = w
			}
			w.At = min(w.At, instant.At)
			w.Ranks = slices.Compact(append(w.Ranks, lane.Rank))
		}
	}
	slices.SortStableFunc(all, func(a, b *Warning) int { return cmp.Compare(a.At, b.At) })
	return all
}
