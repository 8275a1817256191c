package summary

import (
	"cmp"
	"slices"
	"sort"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

// transferLane is what is needed of a lane to follow the waits of sends and receives.
type transferLane struct {
	*trace.Lane
	rank          *Rank
	busy, waiting curve
	// holding has the transfers that held the rank up, as far as they waited.
	holding []*trace.Call
	// waitsFor is how long those waited for each other lane.
	waitsFor map[*transferLane]float64
	delays   []delay
}

// A delay is a time in which a peer waited for a lane's call, and which the lane's own waits do not explain.
type delay struct {
	from, to float64
	index    int // of the call
}

// addTransfers charges each rank with the time for which it was in no call while a send or a receive waited for it.
//
// A rank is not charged for as much as it has itself waited since its previous exchange with that peer. That
// part of the delay comes from the rank that it waited for, which is charged there. So along a chain of waits,
// only the rank at its end is late. The collectives must have been added, because no moment is charged twice.
func (l *lateness) addTransfers() {
	if !slices.ContainsFunc(l.run.Lanes, hasTransfers) {
		return
	}
	var lanes []*transferLane
	byRank := map[int][]*transferLane{}
	for i, lane := range l.run.Lanes {
		lanes = append(lanes, newTransferLane(lane, l.ranks[i]))
		byRank[lane.Rank] = append(byRank[lane.Rank], lanes[i])
	}
	for _, lane := range lanes {
		lane.followWaits(byRank, l.run.From)
	}
	for i, lane := range lanes {
		lane.chargeDelays(newCurve(l.charged[i]))
		lane.rank.awaits = lane.mostAwaited()
	}
}

func hasTransfers(lane *trace.Lane) bool {
	return slices.ContainsFunc(lane.Calls, func(c trace.Call) bool { return c.Transfer })
}

func newTransferLane(lane *trace.Lane, rank *Rank) *transferLane {
	t := &transferLane{Lane: lane, rank: rank, waitsFor: map[*transferLane]float64{}}
	var busy, waiting []spread
	for i := range lane.Calls {
		c := &lane.Calls[i]
		if c.Transfer && t.wentOnDuring(c) {
			continue
		}
		busy = append(busy, spread{c.Foreground(), c.End(), c.Inside()})
		waiting = append(waiting, spread{c.Foreground(), c.End(), c.Wait})
		if c.Transfer && c.State == "" {
			t.holding = append(t.holding, c)
		}
	}
	t.busy, t.waiting = newCurve(busy), newCurve(waiting)
	return t
}

// startedBefore returns how many of the lane's calls started before a moment.
func (t *transferLane) startedBefore(moment float64) int {
	return sort.Search(len(t.Calls), func(i int) bool { return t.Calls[i].Start >= moment })
}

// wentOnDuring reports whether the rank made other calls late in c. Then c held up one goroutine, and not the rank.
func (t *transferLane) wentOnDuring(c *trace.Call) bool {
	last := t.startedBefore(c.End()) - 1
	return last >= 0 && t.Calls[last].Start > (c.Foreground()+c.End())/2
}

// followWaits gives each of the lane's waits, as a delay, to the lane that it waited for.
func (t *transferLane) followWaits(byRank map[int][]*transferLane, runStart float64) {
	type exchange struct {
		name string
		peer *transferLane
	}
	lastEnd := map[exchange]float64{}
	for _, c := range t.holding {
		// A rank has several lanes if it was replaced.
		i := slices.IndexFunc(byRank[c.Awaited], func(peer *transferLane) bool { return peer.First <= c.End() && c.Start <= peer.Last })
		if i < 0 {
			t.rank.unexplained += c.Wait
			continue
		}
		peer := byRank[c.Awaited][i]
		if peer == t {
			continue
		}
		t.rank.exchanges, peer.rank.exchanges = true, true
		t.waitsFor[peer] += c.Wait
		since, repeated := lastEnd[exchange{c.Name, peer}]
		if !repeated {
			since = runStart
		}
		lastEnd[exchange{c.Name, peer}] = c.End()
		from := max(c.Foreground()+clockUncertainty(t.Lane, peer.Lane), runStart)
		if index, at, found := peer.arrival(t.Rank, from, c.End()); found {
			own := c.Wait - peer.waiting.between(since, at)
			peer.delays = append(peer.delays, delay{max(from, at-own), at, index})
		}
	}
}

// arrival finds the last transfer that the lane began between two moments, and that may have been with a rank.
func (t *transferLane) arrival(rank int, from, to float64) (index int, at float64, found bool) {
	for index = t.startedBefore(to) - 1; index >= 0; index-- {
		c := &t.Calls[index]
		at = c.Start
		if c.Count > 1 {
			at = min(c.End(), to) // Merged calls begin all through their event.
		}
		if at <= from {
			break
		}
		if c.Transfer && (c.Peer == rank || c.Peer < 0) {
			return index, at, true
		}
	}
	return 0, 0, false
}

// chargeDelays charges the lane for its time outside calls during its delays, less what collectives have charged.
func (t *transferLane) chargeDelays(charged curve) {
	slices.SortFunc(t.delays, func(a, b delay) int { return cmp.Compare(a.from, b.from) })
	counted := t.First
	for _, d := range t.delays {
		from := max(d.from, counted)
		if from >= d.to {
			continue
		}
		counted = d.to
		if late := d.to - from - t.busy.between(from, d.to) - charged.between(from, d.to); late > 0 {
			t.rank.Late += late
			t.rank.LateBy[d.index] += late
			t.rank.LateForTransfers += late
		}
	}
}

// mostAwaited returns the rank that the lane's transfers waited for longest, or nil if they waited little.
func (t *transferLane) mostAwaited() *Rank {
	var most *transferLane
	var total float64
	for peer, wait := range t.waitsFor {
		total += wait
		if most == nil || cmp.Or(cmp.Compare(wait, t.waitsFor[most]), most.Rank-peer.Rank) > 0 {
			most = peer
		}
	}
	if most == nil || total < lateShare*t.rank.Span {
		return nil
	}
	return most.rank
}

// findHeldUp follows each rank's waits in transfers, and adds it to the worst straggler that they lead to.
func findHeldUp(ranks []*Rank) {
	for _, r := range ranks {
		var worst *Rank
		seen := map[*Rank]bool{}
		for next := r; next != nil && !seen[next]; next = next.awaits {
			seen[next] = true
			if next.Straggler && (worst == nil || next.Late > worst.Late) {
				worst = next
			}
		}
		if worst != nil && worst != r {
			worst.HeldUp = slices.Compact(append(worst.HeldUp, r.Rank))
		}
	}
}
