package doctorcmd

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// allPairsUpTo is the largest number of hosts for which every pair is measured.
	allPairsUpTo = 8

	// A path is slow if it has less than this fraction of its expected bandwidth.
	slowFraction = 0.2
	// A path is late if its round trip exceeds both this multiple of a good path's and the threshold slow-round-trip.
	lateFactor = 10
)

// distances returns the offsets d for which each host h measures its path to host h+d: all offsets for a few
// hosts, and otherwise the powers of two.
func distances(hosts int) (all []int) {
	for d := 1; d < hosts; {
		all = append(all, d)
		if hosts <= allPairsUpTo {
			d++
		} else {
			d *= 2
		}
	}
	return all
}

// measure fills in r.Paths and adds their findings. run executes one request on each host. A path that looks
// poor is measured again and keeps its best result, since the hosts may have been busy. No stream starts once a
// path has failed.
func (r *report) measure(run func([]request) ([]path, error)) error {
	n := len(r.Hosts)
	index := map[[2]int]int{}
	for _, d := range distances(n) {
		for from := range n {
			index[[2]int{from, (from + d) % n}] = len(r.Paths)
			r.Paths = append(r.Paths, path{From: from, To: (from + d) % n})
		}
	}
	round := func(paths []path, ask func([]request, path)) error {
		if len(paths) == 0 {
			return nil
		}
		requests := slices.Repeat([]request{{To: noHost, From: noHost}}, n)
		for _, p := range paths {
			ask(requests, p)
		}
		measured, err := run(requests)
		for _, m := range measured {
			p := &r.Paths[index[[2]int{m.From, m.To}]]
			if m.RoundTrip > 0 {
				p.RoundTrip = min(cmp.Or(p.RoundTrip, m.RoundTrip), m.RoundTrip)
			}
			p.Bandwidth, p.Failure = max(p.Bandwidth, m.Bandwidth), m.Failure
		}
		return err
	}
	ping := func(requests []request, p path) { requests[p.From].Ping = append(requests[p.From].Ping, p.To) }
	stream := func(requests []request, p path) { requests[p.From].To, requests[p.To].From = p.To, p.From }
	allWork := func() bool { return !slices.ContainsFunc(r.Paths, func(p path) bool { return p.Failure != "" }) }
	streams := func(paths []path) (err error) {
		for len(paths) > 0 && err == nil && allWork() {
			var now []path
			now, paths = disjoint(paths)
			err = round(now, stream)
		}
		return err
	}

	err := round(r.Paths, ping)
	if err == nil {
		err = round(filter(r.Paths, r.late()), ping)
	}
	// A split may need any path, and would fail the job on one that is cut.
	if err == nil && allWork() {
		_, err = run(slices.Repeat([]request{{Split: true}}, n))
	}
	if err == nil {
		err = streams(r.Paths)
	}
	if err == nil {
		err = streams(filter(r.Paths, r.slow()))
	}
	r.Findings = append(r.Findings, r.pathFindings()...)
	return err
}

// disjoint splits off paths that have no host in common, so that they can be measured at the same time.
func disjoint(paths []path) (taken, rest []path) {
	busy := map[int]bool{}
	for _, p := range paths {
		if busy[p.From] || busy[p.To] {
			rest = append(rest, p)
		} else {
			taken = append(taken, p)
			busy[p.From] = true
			busy[p.To] = true
		}
	}
	return taken, rest
}

func filter(paths []path, chosen func(path) bool) []path {
	return slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return !chosen(p) })
}

// knownValues returns the paths' measured values, in ascending order. It leaves out those that are not known.
func knownValues(paths []path, of func(path) float64) (known []float64) {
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

// goodRoundTrip returns the round trip of a good path. It is the best quartile, not the median, because one bad
// host of three spoils most paths. goodBandwidth does the same.
func (r *report) goodRoundTrip() float64 {
	if all := knownValues(r.Paths, roundTrip); all != nil {
		return all[len(all)/4]
	}
	return 0
}

func (r *report) goodBandwidth() float64 {
	if all := knownValues(r.Paths, bandwidth); all != nil {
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
	return func(p path) bool { return p.Bandwidth > 0 && p.Bandwidth < slowFraction*r.expected(p, good) }
}

// nicSpeed returns the speed of the slowest NIC at a path's ends, or 0 if one is unknown.
func (r *report) nicSpeed(p path) float64 {
	from, to := r.Hosts[p.From].Interfaces, r.Hosts[p.To].Interfaces
	if len(from) == 0 || len(to) == 0 {
		return 0
	}
	return float64(slices.MinFunc(slices.Concat(from, to), func(a, b iface) int { return cmp.Compare(a.Speed, b.Speed) }).Speed)
}

// expected returns the bandwidth that a path should reach. It expects no more of a NIC than TCP's nominal
// bandwidth, since one rank may not fill a faster NIC.
func (r *report) expected(p path, good float64) float64 {
	return max(good, min(r.nicSpeed(p), 8*float64(tuning.TCP.Bandwidth())))
}
