package summary

import (
	"cmp"
	"slices"
	"sort"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

// A straggler is late for at least lateShare of its time, for lateFloor in all,
// and for lateFactor times as long as the median rank.
const (
	lateShare  = 0.05
	lateFloor  = float64(tuning.StragglerTime) / 1e3 // in microseconds
	lateFactor = 3
)

// isOneWay reports whether the named call lets some ranks return before others have entered it.
func isOneWay(name string) bool {
	collective, known := tuning.ParseCollective(name)
	return known && collective.IsOneWay()
}

// lateness charges each rank with the time for which it was in no call while
// others waited for it. So a rank that was itself held up elsewhere is not blamed.
type lateness struct {
	run   *trace.Run
	ranks []*Rank
	byEnd [][]*trace.Call // of each lane
	// counted is the moment up to which each lane has been charged on each communicator.
	counted []map[*trace.Comm]float64
	charged [][]spread // what collectives have charged each lane with
}

func newLateness(run *trace.Run, ranks []*Rank) *lateness {
	l := &lateness{run: run, ranks: ranks, charged: make([][]spread, len(ranks))}
	for _, lane := range run.Lanes {
		calls := make([]*trace.Call, len(lane.Calls))
		for i := range calls {
			calls[i] = &lane.Calls[i]
		}
		slices.SortFunc(calls, func(a, b *trace.Call) int { return cmp.Compare(a.End(), b.End()) })
		l.byEnd = append(l.byEnd, calls)
		l.counted = append(l.counted, map[*trace.Comm]float64{})
	}
	return l
}

func (l *lateness) add(m match) {
	switch {
	case len(m.events) < 2:
		return
	case !m.merged():
		l.byArrival(m.events)
	case isOneWay(m.events[0].Name):
		return
	default:
		l.byDuration(m)
	}
	for _, p := range m.events {
		l.ranks[p.lane].Compared += m.count
	}
	l.ranks[m.events[len(m.events)-1].lane].Last += m.count
}

func (l *lateness) charge(p laneEvent, late spread) {
	if late.amount > 0 {
		l.ranks[p.lane].Late += late.amount
		l.ranks[p.lane].LateBy[p.index] += late.amount
		l.charged[p.lane] = append(l.charged[p.lane], late)
	}
}

// byArrival charges each rank for arriving after the median rank. It sorts the events so that the last to arrive
// is last.
func (l *lateness) byArrival(events []laneEvent) {
	slices.SortFunc(events, func(a, b laneEvent) int { return cmp.Compare(a.Start, b.Start) })
	median := events[(len(events)-1)/2]
	awaited := events[0].End()
	for _, p := range events[1:] {
		from := max(median.Start+clockUncertainty(l.run.Lanes[median.lane], l.run.Lanes[p.lane]), l.run.From)
		if counted, ok := l.counted[p.lane][p.Comm]; ok {
			from = max(from, counted)
		}
		to := min(p.Start, awaited)
		l.charge(p, spread{from, to, l.idle(p, from, to)})
		l.counted[p.lane][p.Comm], awaited = p.Start, max(awaited, p.End())
	}
}

// clockUncertainty is how far two lanes' clocks may be apart.
func clockUncertainty(a, b *trace.Lane) float64 {
	if a.Host == b.Host {
		return 0
	}
	return a.ClockError + b.ClockError
}

// idle returns the time between from and to that p's lane spent outside calls. A call that was still open when p
// began ran in the background, so it counts as idle time.
func (l *lateness) idle(p laneEvent, from, to float64) float64 {
	if to <= from {
		return 0
	}
	calls, idle := l.byEnd[p.lane], to-from
	for i := l.endedBefore(p) - 1; i >= 0 && calls[i].End() > from && to > from; i-- {
		c := calls[i]
		if overlap := min(c.End(), to) - max(c.Foreground(), from); overlap > 0 {
			idle, to = idle-overlap*c.Density(), c.Foreground()
		}
	}
	return idle
}

func (l *lateness) endedBefore(p laneEvent) int {
	calls := l.byEnd[p.lane]
	return sort.Search(len(calls), func(i int) bool { return calls[i].End() > p.Start })
}

// byDuration is byArrival for merged calls, whose arrival times are unknown. All ranks leave a call together, so
// the rank that spent the least time in it arrived last.
func (l *lateness) byDuration(m match) {
	slices.SortFunc(m.events, func(a, b laneEvent) int { return cmp.Compare(b.meanTime(), a.meanTime()) })
	usual := m.events[(len(m.events)-1)/2].meanTime()
	for _, p := range m.events {
		l.charge(p, spread{p.Start, p.End(), min(usual-p.meanTime(), l.pause(p)) * float64(m.count)})
	}
}

// pause returns the mean time that the lane spent outside calls before each of p's calls.
func (l *lateness) pause(p laneEvent) float64 {
	previous := l.run.Lanes[p.lane].First
	if i := l.endedBefore(p); i > 0 {
		previous = l.byEnd[p.lane][i-1].End()
	}
	return (p.End() - previous - p.Inside()) / float64(p.Count)
}

// isCompared reports whether the rank has a call whose other side is known.
func (r *Rank) isCompared() bool { return r.Compared > 0 || r.exchanges }

// stragglers marks the ranks that are stragglers and returns them, the worst first.
func stragglers(ranks []*Rank) []*Rank {
	sorted := slices.DeleteFunc(slices.Clone(ranks), func(r *Rank) bool { return !r.isCompared() })
	slices.SortStableFunc(sorted, func(a, b *Rank) int { return cmp.Compare(b.Late, a.Late) })
	found := []*Rank{}
	for _, r := range sorted {
		if r.Late >= max(lateShare*r.Span, lateFloor, lateFactor*sorted[len(sorted)/2].Late) {
			r.Straggler = true
			found = append(found, r)
		}
	}
	return found
}
