package doctorcmd

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/generated/param"
)

const (
	// allPairsUpTo is the most hosts of which every pair is measured.
	allPairsUpTo = 8

	// A path is slow with under this part of the good paths' bandwidth, or of what its NICs should give.
	slowPart = 0.2
	// oneStream caps what is expected of a NIC, since one rank may not fill a faster one.
	oneStream = 10e9
	// A path is late with so many times the good paths' round trip, if that is also over lateFrom microseconds.
	lateFactor, lateFrom = 10, 2000

	fixReach = "open the ranks' ports both ways (" + string(param.PortRange) + "), or choose a network that all hosts share (" + string(param.SocketIfname) + ")"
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
	streams := func(chosen func(path) bool) error {
		// The paths of one distance have no sender and no receiver in common.
		for paths := range slices.Chunk(r.Paths, n) {
			if err := round(pick(paths, chosen), func(orders []order, p path) { orders[p.From].To, orders[p.To].From = p.To, p.From }); err != nil {
				return err
			}
		}
		return nil
	}

	err := round(r.Paths, ping)
	if err == nil {
		err = round(pick(r.Paths, r.late()), ping)
	}
	if err == nil {
		err = streams(func(p path) bool { return p.Failure == "" })
	}
	if err == nil {
		err = streams(r.slow())
	}
	r.Findings = append(r.Findings, r.judge()...)
	return err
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
	limit := max(lateFactor*r.goodRoundTrip(), lateFrom)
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

func (r *report) expected(p path, good float64) float64 { return max(good, min(r.rated(p), oneStream)) }

// judge has a finding for each way in which paths are bad or good.
func (r *report) judge() (found []finding) {
	if cut := pick(r.Paths, func(p path) bool { return p.Failure != "" && p.Failure != stalled }); len(cut) > 0 {
		f := reachCheck.finds(serious, fixReach, "no connection %s", r.name(cut))
		if cut[0].RoundTrip > 0 {
			f.Message += ": " + cut[0].Failure
		}
		found = append(found, f)
	}
	if lossy := pick(r.Paths, func(p path) bool { return p.Failure == stalled }); len(lossy) > 0 {
		found = append(found, mtuCheck.finds(serious, fixLoss, "small messages pass, but large ones do not, %s", r.name(lossy)))
	}
	if trips := figures(r.Paths, roundTrip); len(trips) == len(r.Paths) && found == nil {
		found = append(found, reachCheck.passes("all %d paths that were tried", len(r.Paths)))
	}

	if late := pick(r.Paths, r.late()); len(late) > 0 {
		found = append(found, latencyCheck.finds(warning, "look for load on those hosts and links, or place the job's hosts closer together",
			"a round trip takes %s %s, and %s on good paths", span(figures(late, roundTrip), delay), r.name(late), delay(r.goodRoundTrip())))
	} else if all := figures(r.Paths, roundTrip); all != nil {
		found = append(found, latencyCheck.passes("a round trip takes %s", span(all, delay)))
	}

	if slow := pick(r.Paths, r.slow()); len(slow) > 0 {
		f := bandwidthCheck.finds(warning, "check the link's speed, errors and load (ethtool, ip -s link), and the choice of interface ("+string(param.SocketIfname)+")",
			"only %s %s, ", span(figures(slow, bandwidth), rate), r.name(slow))
		if good := r.goodBandwidth(); slow[0].Bandwidth < slowPart*good {
			f.Message += "and " + rate(good) + " on good paths"
		} else {
			f.Message += "with NICs of " + rate(r.rated(slow[0]))
			f.Fix += "; if one flow is limited, raise " + string(param.SocketsPerPeer)
		}
		found = append(found, f)
	} else if all := figures(r.Paths, bandwidth); all != nil {
		found = append(found, bandwidthCheck.passes("%s", span(all, rate)))
	}
	return found
}

// span writes the range of ascending figures.
func span(figures []float64, write func(float64) string) string {
	if len(figures) == 0 {
		return "-"
	}
	least, most := write(figures[0]), write(figures[len(figures)-1])
	if least == most {
		return least
	}
	return least + " to " + most
}

// name says which paths these are: all, all of one host, or a list.
func (r *report) name(paths []path) string {
	if len(paths) == len(r.Paths) && len(r.Hosts) > 2 {
		return "between any hosts"
	}
	for _, h := range []int{paths[0].From, paths[0].To} {
		touches := func(p path) bool { return p.From == h || p.To == h }
		if len(paths) > 2 && len(pick(paths, touches)) == len(paths) && len(pick(r.Paths, touches)) == len(paths) {
			return "to and from " + r.Hosts[h].Name
		}
	}
	has := map[[2]int]bool{}
	for _, p := range paths {
		has[[2]int{p.From, p.To}] = true
	}
	var names []string
	for _, p := range paths {
		switch from, to := r.Hosts[p.From].Name, r.Hosts[p.To].Name; {
		case !has[[2]int{p.To, p.From}]:
			names = append(names, "from "+from+" to "+to)
		case p.From < p.To:
			names = append(names, "between "+from+" and "+to)
		}
	}
	return some(names, ", ")
}
