package summary

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

// A part is one lane's event in a collective.
type part struct {
	*trace.Call
	lane, index int
}

// each is the mean time in one of the event's calls.
func (p part) each() float64 { return p.Inside() / float64(p.Count) }

// A meeting is count consecutive calls of a collective, all within one event on each lane.
type meeting struct {
	parts []part
	count int64
}

func (m meeting) merged() bool {
	return slices.ContainsFunc(m.parts, func(p part) bool { return p.Count > 1 })
}

// eachMeeting visits the collectives that succeeded, in order on each communicator. visit may reorder the parts.
func eachMeeting(run *trace.Run, visit func(meeting)) {
	var comms []*trace.Comm
	partsOf := map[*trace.Comm][]part{}
	for l, lane := range run.Lanes {
		for i := range lane.Calls {
			if c := &lane.Calls[i]; !c.Transfer && c.State == "" {
				if partsOf[c.Comm] == nil {
					comms = append(comms, c.Comm)
				}
				partsOf[c.Comm] = append(partsOf[c.Comm], part{c, l, i})
			}
		}
	}
	for _, comm := range comms {
		sweep(partsOf[comm], visit)
	}
}

// sweep cuts the sequence numbers wherever an event starts or ends, since each rank merges calls in its own way.
func sweep(ahead []part, visit func(meeting)) {
	slices.SortFunc(ahead, func(a, b part) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), a.lane-b.lane, a.index-b.index) })
	ahead = slices.CompactFunc(ahead, func(a, b part) bool { return a.Seq == b.Seq && a.lane == b.lane })
	var open []part
	var seq int64
	for len(ahead)+len(open) > 0 {
		if len(open) == 0 {
			seq = ahead[0].Seq
		}
		for len(ahead) > 0 && ahead[0].Seq == seq {
			open, ahead = append(open, ahead[0]), ahead[1:]
		}
		next := open[0].Seq + open[0].Count
		for _, p := range open {
			next = min(next, p.Seq+p.Count)
		}
		if len(ahead) > 0 {
			next = min(next, ahead[0].Seq)
		}
		visit(meeting{open, next - seq})
		seq = next
		open = slices.DeleteFunc(open, func(p part) bool { return p.Seq+p.Count == seq })
	}
}
