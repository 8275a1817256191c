package doctorcmd

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// allPairsUpTo is the most hosts of which every pair is measured.
	allPairsUpTo = 8

	// A path is slow with under this part of the good paths' bandwidth, or of what its NICs should give.
	slowPart = 0.2
	// A path is late with so many times the good paths' round trip, if that is also over the threshold slow-round-trip.
	lateFactor = 10
)

// distances says how many hosts on each host sends, round by round.
func distances(hosts int) (all []int) {
	for d := 1; d < hosts; {
		if all = append(all, d); hosts <= allPairsUpTo {
			d++
		} else {
			d *= 2
		}
	}
	return all
}

// measure fills in the paths, and their findings. run has each host obey an order.
// A path that looks poor is measured again and keeps its best, since the hosts may have been busy.
// No stream starts once a path has failed.
func (r *report) measure(run func([]order) ([]path, error)) error {
	n := len(r.Hosts)
	index := map[[2]int]int{}
	for _, d := range distances(n) {
		for from := range n {
			index[[2]int{from, (from + d) % n}] = len(r.Paths)
			r.Paths = append(r.Paths, path{From: from, To: (from + d) % n})
		}
	}
	round := func(paths []path, ask func([]order, path)) error {
		if len(paths) == 0 {
			return nil
		}
		orders := slices.Repeat([]order{{To: nobody, From: nobody}}, n)
		for _, p := range paths {
			ask(orders, p)
		}
		measured, err := run(orders)
		for _, m := range measured {
			p := &r.Paths[index[[2]int{m.From, m.To}]]
			if m.RoundTrip > 0 {
				p.RoundTrip = min(cmp.Or(p.RoundTrip, m.RoundTrip), m.RoundTrip)
			}
			p.Bandwidth, p.Failure = max(p.Bandwidth, m.Bandwidth), m.Failure
		}
		return err
	}
	ping := func(orders []order, p path) { orders[p.From].Ping = append(orders[p.From].Ping, p.To) }
	stream := func(orders []order, p path) { orders[p.From].To, orders[p.To].From = p.To, p.From }
	sound := func() bool { return !slices.ContainsFunc(r.Paths, func(p path) bool { return p.Failure != "" }) }
	streams := func(paths []path) (err error) {
		for len(paths) > 0 && err == nil && sound() {
			var now []path
			now, paths = disjoint(paths)
			err = round(now, stream)
		}
		return err
	}

	err := round(r.Paths, ping)
	if err == nil {
		err = round(pick(r.Paths, r.late()), ping)
	}
	// A split may need any path, and would fail the job on one that is cut.
	if err == nil && sound() {
		_, err = run(slices.Repeat([]order{{Split: true}}, n))
	}
	if err == nil {
		err = streams(r.Paths)
	}
	if err == nil {
		err = streams(pick(r.Paths, r.slow()))
	}
	r.Findings = append(r.Findings, r.judge()...)
	return err
}

// disjoint takes paths that have no host in common, so that none slows another.
func disjoint(paths []path) (taken, rest []path) {
	busy := map[int]bool{}
	for _, p := range paths {
		if busy[p.From] || busy[p.To] {
			rest = append(rest, p)
		} else {
			taken, busy[p.From], busy[p.To] = append(taken, p), true, true
		}
	}
	return taken, rest
}

func pick(paths []path, chosen func(path) bool) []path {
	return slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !chosen(p) })
}

// figures returns those that are known, in ascending order.
func figures(paths []path, of func(path) float64) (known []float64) {
	for _, p := range paths {
		if of(p) > 0 {
			known = append(known, of(p))
		}
	}
	slices.Sort(known)
	return known
}

func roundTrip(p path) float64 { return p.RoundTrip }

func bandwidth(p path) float64 { return p.Bandwidth }

// Quartiles stand for the good paths, since one bad host of three spoils most.
func (r *report) goodRoundTrip() float64 {
	if all := figures(r.Paths, roundTrip); all != nil {
		return all[len(all)/4]
	}
	return 0
}

func (r *report) goodBandwidth() float64 {
	if all := figures(r.Paths, bandwidth); all != nil {
		return all[len(all)*3/4]
	}
	return 0
}

func (r *report) late() func(path) bool {
	limit := max(lateFactor*r.goodRoundTrip(), float64(tuning.SlowRoundTrip.Value())/1e3)
	return func(p path) bool { return p.RoundTrip > limit }
}

func (r *report) slow() func(path) bool {
	good := r.goodBandwidth()
	return func(p path) bool { return p.Bandwidth > 0 && p.Bandwidth < slowPart*r.expected(p, good) }
}

// rated returns the speed of the slowest NIC at a path's ends, or 0 if one is unknown.
func (r *report) rated(p path) float64 {
	from, to := r.Hosts[p.From].Interfaces, r.Hosts[p.To].Interfaces
	if len(from) == 0 || len(to) == 0 {
		return 0
	}
	return float64(slices.MinFunc(slices.Concat(from, to), func(a, b iface) int { return cmp.Compare(a.Speed, b.Speed) }).Speed)
}

// expected asks no more of a NIC than TCP's nominal bandwidth, since one rank may not fill a faster one.
func (r *report) expected(p path, good float64) float64 {
	return max(good, min(r.rated(p), 8*float64(tuning.TCP.Bandwidth())))
}
