package summary

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

// A laneEvent is one lane's event for a collective, with the indexes of the lane and of the call in it.
type laneEvent struct {
	*trace.Call
	lane, index int
}

// meanTime returns the mean time in one of the event's calls. The profiler may have merged several calls into
// one event.
func (p laneEvent) meanTime() float64 { return p.Inside() / float64(p.Count) }

// A match is the events of different lanes that describe the same calls: count consecutive collectives of one
// communicator, which lie within a single event on each lane.
type match struct {
	events []laneEvent
	count  int64
}

func (m match) merged() bool {
	return slices.ContainsFunc(m.events, func(p laneEvent) bool { return p.Count > 1 })
}

// eachMatch visits the collectives that succeeded, in order on each communicator. visit may reorder the events.
func eachMatch(run *trace.Run, visit func(match)) {
	var comms []*trace.Comm
	eventsOf := map[*trace.Comm][]laneEvent{}
	for l, lane := range run.Lanes {
		for i := range lane.Calls {
			if c := &lane.Calls[i]; !c.Transfer && c.State == "" {
				if eventsOf[c.Comm] == nil {
					comms = append(comms, c.Comm)
				}
				eventsOf[c.Comm] = append(eventsOf[c.Comm], laneEvent{c, l, i})
			}
		}
	}
	for _, comm := range comms {
		matchBySequence(eventsOf[comm], visit)
	}
}

// matchBySequence visits the matches of one communicator. Each rank merges calls in its own way, so a new match
// begins at every sequence number where any event starts or ends.
func matchBySequence(pending []laneEvent, visit func(match)) {
	slices.SortFunc(pending, func(a, b laneEvent) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), a.lane-b.lane, a.index-b.index) })
	pending = slices.CompactFunc(pending, func(a, b laneEvent) bool { return a.Seq == b.Seq && a.lane == b.lane })
	var open []laneEvent
	var seq int64
	for len(pending)+len(open) > 0 {
		if len(open) == 0 {
			seq = pending[0].Seq
		}
		for len(pending) > 0 && pending[0].Seq == seq {
			open = append(open, pending[0])
			pending = pending[1:]
		}
		next := open[0].Seq + open[0].Count
		for _, p := range open {
			next = min(next, p.Seq+p.Count)
		}
		if len(pending) > 0 {
			next = min(next, pending[0].Seq)
		}
		visit(match{open, next - seq})
		seq = next
		open = slices.DeleteFunc(open, func(p laneEvent) bool { return p.Seq+p.Count == seq })
	}
}
