package consensus

import "slices"

// scenario is a kind of run. The checks of safety hold in all; each adds what must come of its faults.
type scenario struct {
	name         string
	fewest, most int // ranks; more than usual only with some seeds
	play         func(w *world, size int)
}

const usual, many = 9, 128

// scenarios are drawn evenly, so one that is listed twice is played twice as often.
var scenarios = []scenario{
	{"one of two exits", 2, 2, playExits},
	{"partition of three and two", 5, 5, playThreeAndTwo},
	{"one rank wants a vote", 3, many, playOneWants},
	{"no limit on silence", 3, many, playPatient},
	{"exits on one host", 2, many, playExits},
	{"failures close together", 3, many, playBurst},
	{"host death", 2, many, playHostDeath},
	{"stall", 2, many, playStall},
	{"slow ranks", 3, many, playSlow},
	{"partition", 2, many, playPartition},
	{"one-way partition", 2, many, playOneWay},
	{"lone accuser", 3, many, playLoneAccuser},
	{"broken link", 2, many, playBrokenLink},
	{"flapping link", 2, many, playFlappingLink},
	{"exits during the vote", 3, many, playCascade},
	{"rival leaders", 3, usual, playRivals},
	{"rival leaders", 3, usual, playRivals},
	{"adversary", 3, 3, playAdversary},
	{"adversary", 3, 5, playAdversary},
	{"adversary", 3, 5, playAdversary},
	{"adversary", 4, 5, playAdversary},
	{"adversary", 2, usual, playAdversary},
	{"chaos", 2, many, playChaos},
	{"chaos", 2, usual, playChaos},
	{"chaos", 2, usual, playChaos},
}

// sides divides the ranks into enough to go on and the rest.
func (w *world) sides(size int) (winners, losers []int) {
	losers = w.some(w.between(1, size-1), size)
	if winners = allBut(size, losers).ranks(true); enough(losers, allBut(size, nil).ranks(true)) {
		return losers, winners
	}
	return winners, losers
}

// pause goes on to some step of what the last fault has set off, or for some time.
func (w *world) pause() {
	if w.oneIn(4) {
		w.run(w.upTo(pick(w, w.Resend, w.Patience, 2*w.Patience)))
	} else {
		w.runSteps(w.rand.IntN(pick(w, 2, 6)*len(w.ranks)), 2*w.Patience)
	}
}

// Proven exits need no majority and no timeout, even if one rank is left.
func playExits(w *world, size int) {
	w.boot(make([]int, size))
	victims := w.some(w.between(1, size-1), size)
	for _, rank := range victims {
		w.ranks[rank].exit()
	}
	w.settle(100 * w.Latency)
	w.expect(w.others(victims...))
}

// Ranks vote whether or not their programs have asked to.
func playOneWants(w *world, size int) {
	w.boot(make([]int, size))
	order := w.rand.Perm(size)
	for _, rank := range order[1:] {
		w.ranks[rank].idle = true
	}
	victims := order[w.between(1, size-1):]
	for _, rank := range victims {
		w.ranks[rank].exit()
	}
	w.settle(100 * w.Latency)
	w.expect(w.others(victims...))
}

// Without Patience a vote waits for a stopped rank, until that resumes or Patience is set.
func playPatient(w *world, size int) {
	w.boot(make([]int, size))
	w.patient = true
	for _, p := range w.ranks {
		p.node.SetPatience(0)
	}
	order := w.rand.Perm(size)
	w.ranks[order[0]].exit()
	sleeper := w.ranks[pick(w, w.others(order[0])[1:]...)]
	sleeper.stop()
	if w.run(w.Patience + w.upTo(w.Patience)); len(w.memberships) > 1 {
		w.failf("%v go on without waiting", w.memberships[1])
	}
	out := order[:1]
	if w.oneIn(2) {
		sleeper.resume()
	} else {
		out = append(out, sleeper.rank)
		for _, p := range w.ranks {
			p.do(func() {
				p.node.SetPatience(w.Patience)
				p.advance()
			})
		}
	}
	w.settle(w.round())
	w.expect(w.others(out...))
}

// Ranks that fail together are left out together, however far apart each is noticed.
func playBurst(w *world, size int) {
	winners, losers := w.sides(size)
	w.boot(w.spread(size))
	for _, rank := range losers {
		w.ranks[rank].stop()
		if !w.oneIn(3) {
			w.after(w.upTo(w.Patience), w.ranks[rank].exit)
		}
	}
	w.settle(w.round())
	w.expect(winners)
}

func playHostDeath(w *world, size int) {
	winners, losers := w.sides(size)
	victims := pick(w, losers, losers, winners)
	w.boot(w.spread(size, victims...))
	for _, rank := range victims {
		w.killHost(w.ranks[rank].host)
	}
	if w.settle(w.round()); slices.Equal(victims, losers) {
		w.expect(winners)
	} else {
		w.expectFate(NoQuorum, losers)
	}
}

// A stopped rank is evicted, and learns that when it wakes.
func playStall(w *world, size int) {
	winners, losers := w.sides(size)
	w.boot(w.spread(size))
	for _, rank := range losers {
		w.ranks[rank].stop()
	}
	w.settle(w.round())
	for _, rank := range losers {
		w.pause()
		w.ranks[rank].resume()
	}
	w.settle(w.round())
	if w.expect(winners); !w.Severs {
		w.expectFate(Evicted, losers)
	}
}

// Ranks that lag and stall for less than Patience stay, while another is voted out.
func playSlow(w *world, size int) {
	w.boot(w.spread(size))
	victim := w.rand.IntN(size)
	for _, rank := range w.some(w.between(1, min(size, 9)), size) {
		w.ranks[rank].lag = w.upTo(w.Patience / 16)
	}
	w.ranks[victim].exit()
	for range w.between(1, 4) {
		w.pause()
		p := w.ranks[w.rand.IntN(size)]
		p.stop()
		w.run(w.upTo(w.Patience / 2))
		p.resume()
		w.run(w.Patience / 2)
	}
	w.settle(2 * w.round())
	w.expect(w.others(victim))
}

func playPartition(w *world, size int) {
	winners, losers := w.sides(size)
	w.divide(winners, losers)
}

func playThreeAndTwo(w *world, size int) {
	order := w.rand.Perm(size)
	w.divide(slices.Sorted(slices.Values(order[:3])), order[3:])
}

// divide has one side of a partition go on, and the other find that it has no quorum.
func (w *world) divide(winners, losers []int) {
	w.boot(w.spread(len(winners)+len(losers), losers...))
	w.partition(winners, losers)
	w.settle(w.round())
	w.expect(winners)
	w.expectFate(NoQuorum, losers)
}

func playOneWay(w *world, size int) {
	winners, losers := w.sides(size)
	w.boot(w.spread(size, losers...))
	if w.oneIn(2) {
		w.cut(winners, losers)
	} else {
		w.cut(losers, winners)
	}
	w.settle(w.round())
	w.expect(winners)
}

// The word of one rank that hears nobody evicts none of those whom it accuses.
func playLoneAccuser(w *world, size int) {
	accuser := w.rand.IntN(size)
	w.boot(w.spread(size, accuser))
	rest := w.others(accuser)
	w.cut(rest, []int{accuser})
	for range w.between(1, 3) {
		w.ranks[accuser].accuse(pick(w, rest...))
		w.pause()
	}
	w.settle(w.round())
	w.expect(rest)
}

// bootPair returns two ranks on different hosts.
func (w *world) bootPair(size int) (a, b []int) {
	pair := w.rand.Perm(size)
	w.boot(w.spread(size, pair[0]))
	return pair[:1], pair[1:2]
}

// expectAllButOneOf allows a bad link to cost one of its ends.
func (w *world) expectAllButOneOf(a, b []int) {
	if out := w.others(w.group()...); len(out) > 0 && !slices.Equal(out, a) && !slices.Equal(out, b) {
		w.failf("the link between %v and %v costs %v", a, b, out)
	}
}

func playBrokenLink(w *world, size int) {
	a, b := w.bootPair(size)
	if w.cut(a, b); w.oneIn(2) {
		w.cut(b, a)
	}
	w.moreCalls(1)
	w.run(w.round())
	w.settle(w.round())
	w.expectAllButOneOf(a, b)
}

func playFlappingLink(w *world, size int) {
	a, b := w.bootPair(size)
	for range w.between(2, 12) {
		w.moreCalls(1)
		if w.cut(a, b); w.oneIn(2) {
			w.cut(b, a)
		}
		if w.pause(); w.oneIn(2) {
			w.reset(a, b)
		}
		w.heal(a, b)
		w.runSteps(w.rand.IntN(2*size), w.upTo(w.Patience/2))
	}
	w.settle(w.round())
	w.expectAllButOneOf(a, b)
}

// Leaders and voters exit at any step of the vote, and the majority goes on.
func playCascade(w *world, size int) {
	w.boot(make([]int, size))
	victims := w.rand.Perm(pick(w, size, (size+1)/2))[:w.between(1, min((size-1)/2, 4))]
	for i, rank := range victims {
		if p := w.ranks[rank]; i > 0 && w.oneIn(2) {
			p.dying = true
			w.after(w.Patience, p.exit)
		} else {
			p.exit()
		}
		w.moreCalls(1)
		w.runSteps(w.rand.IntN(8*size), w.Resend)
	}
	w.run(w.Patience)
	w.settle(w.round())
	if !slices.Equal(w.group(), w.others(victims...)) {
		w.failf("%v go on after the exits of %v", w.group(), victims)
	}
}
