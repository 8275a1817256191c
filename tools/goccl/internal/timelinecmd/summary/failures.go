package summary

import (
	"cmp"
	"slices"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// Incomplete is a call that failed, or was still running at the last write.
type Incomplete struct {
	At         float64 `json:"at_us"`
	Dur        float64 `json:"duration_us"`
	Collective string  `json:"collective"`
	Comm       string  `json:"comm"`
	Seq        *int64  `json:"seq,omitempty"`
	Peer       *int    `json:"peer,omitempty"`
	State      string  `json:"state"`
	Ranks      []int   `json:"ranks"`
	Absent     []int   `json:"absent"` // members whose traces end before the call
}

func incomplete(run *trace.Run) []Incomplete {
	type key struct {
		comm        *trace.Comm
		name, state string
		seq         int64
		peer        int
	}
	type place struct {
		comm *trace.Comm
		lane *trace.Lane
	}
	all := []Incomplete{}
	keys := []key{}
	index := map[key]int{}
	next := map[place]int64{}
	for _, lane := range run.Lanes {
		for _, c := range lane.Calls {
			if !c.Transfer {
				next[place{c.Comm, lane}] = max(next[place{c.Comm, lane}], c.Seq+c.Count)
			}
			if c.State == "" || c.IsHarmless() {
				continue
			}
			k := key{c.Comm, c.Name, c.State, c.Seq, c.Peer}
			i, seen := index[k]
			if !seen {
				i = len(all)
				index[k] = i
				keys = append(keys, k)
				all = append(all, newIncomplete(c))
			}
			in := &all[i]
			in.At = min(in.At, c.Start)
			in.Dur = max(in.Dur, c.Dur)
			in.Ranks = slices.Compact(append(in.Ranks, lane.Rank))
		}
	}
	for i, k := range keys {
		for _, lane := range k.comm.Lanes {
			if all[i].Seq != nil && next[place{k.comm, lane}] <= k.seq {
				all[i].Absent = append(all[i].Absent, lane.Rank)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Incomplete) int { return cmp.Compare(a.At, b.At) })
	return all
}

func newIncomplete(c trace.Call) Incomplete {
	in := Incomplete{At: c.Start, Collective: c.Name, Comm: c.Comm.Name, State: c.State, Absent: []int{}}
	if !c.Transfer {
		in.Seq = &c.Seq
	} else if c.Peer >= 0 {
		in.Peer = &c.Peer
	}
	return in
}

// A Recovery is one recovery of one communicator, combined over the ranks that lost the same peers and had the
// same outcome.
type Recovery struct {
	At      float64   `json:"at_us"`
	Time    time.Time `json:"time"`
	Dur     float64   `json:"duration_us"`
	Comm    string    `json:"comm"`
	Lost    []int     `json:"lost"`
	Cause   string    `json:"cause"`
	Outcome string    `json:"outcome"` // normal, abandoned or unfinished
	Ranks   []int     `json:"ranks"`
	Phases  []Phase   `json:"phases"`
	comm    *trace.Comm
}

// A Phase has the time of the rank that spent longest in it.
type Phase struct {
	Name string  `json:"name"`
	Dur  float64 `json:"duration_us"`
}

func (r *Recovery) phase(name string) *Phase {
	i := slices.IndexFunc(r.Phases, func(p Phase) bool { return p.Name == name })
	if i < 0 {
		i = len(r.Phases)
		r.Phases = append(r.Phases, Phase{Name: name})
	}
	return &r.Phases[i]
}

func recoveries(run *trace.Run) []*Recovery {
	var perLane []*Recovery
	for _, lane := range run.Lanes {
		perLane = append(perLane, recoveriesOf(lane)...)
	}
	slices.SortStableFunc(perLane, func(a, b *Recovery) int { return cmp.Compare(a.At, b.At) })
	type key struct {
		comm          *trace.Comm
		lost, outcome string
	}
	all, latest := []*Recovery{}, map[key]*Recovery{}
	for _, r := range perLane {
		k := key{r.comm, words.Ranges(r.Lost), r.Outcome}
		combined := latest[k]
		if combined == nil || slices.Contains(combined.Ranks, r.Ranks[0]) {
			r.Time = run.Time(r.At)
			all = append(all, r)
			latest[k] = r
			continue
		}
		combined.Dur = max(combined.Dur, r.At+r.Dur-combined.At)
		combined.Cause = cmp.Or(combined.Cause, r.Cause)
		combined.Ranks = append(combined.Ranks, r.Ranks...)
		for _, p := range r.Phases {
			longest := combined.phase(p.Name)
			longest.Dur = max(longest.Dur, p.Dur)
		}
	}
	for _, r := range all {
		slices.Sort(r.Ranks)
	}
	return slices.DeleteFunc(all, func(r *Recovery) bool { return r.At+r.Dur < run.From })
}

func recoveriesOf(lane *trace.Lane) (all []*Recovery) {
	open := map[*trace.Comm]*Recovery{}
	for _, p := range lane.Phases {
		r := open[p.Comm]
		if r == nil {
			r = &Recovery{
				At: p.Start, Comm: p.Comm.Name, comm: p.Comm, Outcome: "unfinished",
				Ranks: []int{lane.Rank}, Lost: []int{}, Phases: []Phase{},
			}
			all = append(all, r)
			open[p.Comm] = r
		}
		r.Dur = max(r.Dur, p.Start+p.Dur-r.At)
		r.Cause = cmp.Or(r.Cause, p.Cause)
		if len(p.Lost) > 0 {
			r.Lost = p.Lost
		}
		if !p.Ends {
			r.phase(p.Name).Dur += p.Dur
			continue
		}
		r.Outcome = p.Name
		if p.Name == "abandoned" {
			r.Cause = cmp.Or(p.Cause, r.Cause)
		}
		delete(open, p.Comm)
	}
	return all
}
