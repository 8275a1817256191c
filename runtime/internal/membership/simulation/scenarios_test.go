package simulation

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
)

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
	{"no limit on silence", 3, many, playWithoutTimeout},
	{"exits on one host", 2, many, playExits},
	{"failures close together", 3, many, playBurst},
	{"host death", 2, many, playHostDeath},
	{"stall", 2, many, playStall},
	{"slow ranks", 3, many, playSlow},
	{"slow ranks and no failure", 2, many, playSlowOnly},
	{"close during a round", 3, many, playClose},
	{"interrupted Shrink", 2, usual, playInterruptedShrink},
	{"link breaks during a round", 6, many, playRoundLink},
	{"partition", 2, many, playPartition},
	{"one-way partition", 2, many, playOneWay},
	{"one rank suspects the others", 3, many, playLoneSuspecter},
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

// sides divides the ranks into a quorum and the rest.
func (w *world) sides(size int) (winners, losers []int) {
	losers = w.some(w.between(1, size-1), size)
	winners = allBut(size, losers...)
	if isQuorum(losers, allBut(size)) {
		return losers, winners
	}
	return winners, losers
}

// pause goes on to some step of what the last fault has set off, or for some time.
func (w *world) pause() {
	if w.oneIn(4) {
		w.run(w.upTo(pick(w, w.Resend, w.Timeout, 2*w.Timeout)))
	} else {
		w.runSteps(w.rand.IntN(pick(w, 2, 6)*len(w.ranks)), 2*w.Timeout)
	}
}

// Proven exits need no majority and no timeout, even if one rank is left.
func playExits(w *world, size int) {
	w.startAndRun(make([]int, size))
	victims := w.some(w.between(1, size-1), size)
	for _, rank := range victims {
		w.ranks[rank].exit()
	}
	w.settle(100 * w.Latency)
	w.expect(w.others(victims...))
}

// Ranks vote whether or not their programs have asked to.
func playOneWants(w *world, size int) {
	w.startAndRun(make([]int, size))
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

// Without Timeout a vote waits for a stopped rank, until that resumes or Timeout is set.
func playWithoutTimeout(w *world, size int) {
	w.startAndRun(make([]int, size))
	w.setHeartbeats(0)
	for _, p := range w.ranks {
		p.vote.SetTimeout(0)
	}
	order := w.rand.Perm(size)
	w.ranks[order[0]].exit()
	stalled := w.ranks[pick(w, w.others(order[0])[1:]...)]
	stalled.stop()
	w.run(w.Timeout + w.upTo(w.Timeout))
	if len(w.memberships) > 1 {
		w.failf("%v go on without waiting", w.memberships[1])
	}
	out := order[:1]
	if w.oneIn(2) {
		stalled.resume()
	} else {
		out = append(out, stalled.rank)
		for _, p := range w.ranks {
			p.do(func() {
				p.vote.SetTimeout(w.Timeout)
				p.advanceVote()
			})
		}
	}
	w.settle(w.recoveryTime())
	w.expect(w.others(out...))
}

// Ranks that fail together are left out together, however far apart each is noticed.
func playBurst(w *world, size int) {
	winners, losers := w.sides(size)
	w.startAndRun(w.spread(size))
	for _, rank := range losers {
		w.ranks[rank].stop()
		if !w.oneIn(3) {
			w.after(w.upTo(w.Timeout), w.ranks[rank].exit)
		}
	}
	w.settle(w.recoveryTime())
	w.expect(winners)
}

func playHostDeath(w *world, size int) {
	winners, losers := w.sides(size)
	victims := pick(w, losers, losers, winners)
	w.startAndRun(w.spread(size, victims...))
	for _, rank := range victims {
		w.killHost(w.ranks[rank].host)
	}
	w.settle(w.recoveryTime())
	if slices.Equal(victims, losers) {
		w.expect(winners)
	} else {
		w.expectStatus(consensus.NoQuorum, losers)
	}
}

// A stopped rank is evicted, and learns that when it wakes.
func playStall(w *world, size int) {
	winners, losers := w.sides(size)
	w.startAndRun(w.spread(size))
	for _, rank := range losers {
		w.ranks[rank].stop()
	}
	w.settle(w.recoveryTime())
	for _, rank := range losers {
		w.pause()
		w.ranks[rank].resume()
	}
	w.settle(w.recoveryTime())
	w.expect(winners)
	if !w.Severs {
		w.expectStatus(consensus.Evicted, losers)
	}
}

// Ranks that lag and stall for less than Timeout stay, while another is voted out.
func playSlow(w *world, size int) {
	w.startAndRun(w.spread(size))
	victim := w.rand.IntN(size)
	for _, rank := range w.some(w.between(1, min(size, 9)), size) {
		w.ranks[rank].lag = w.upTo(w.Timeout / 16)
	}
	w.ranks[victim].exit()
	for range w.between(1, 4) {
		w.pause()
		p := w.ranks[w.rand.IntN(size)]
		p.stop()
		w.run(w.upTo(w.Timeout / 2))
		p.resume()
		w.run(w.Timeout / 2)
	}
	w.settle(2 * w.recoveryTime())
	w.expect(w.others(victim))
}

// Lags, stalls and outages that are shorter than the timeout evict nobody, and neither does suspending the whole job.
func playSlowOnly(w *world, size int) {
	a, b := w.sides(size)
	w.startAndRun(w.spread(size))
	for _, rank := range w.some(w.between(1, min(size, usual)), size) {
		w.ranks[rank].lag = w.upTo(w.Timeout / 16)
	}
	for range w.between(1, 4) {
		stalled, length := []int{pick(w, w.all()...)}, w.upTo(w.Timeout/2)
		switch w.rand.IntN(3) {
		case 0:
			stalled, length = w.all(), w.upTo(10*w.Timeout)
		case 1:
			stalled = nil
			w.partition(a, b)
		}
		for _, rank := range stalled {
			w.ranks[rank].stop()
		}
		w.run(length)
		w.heal(a, b)
		for _, rank := range stalled {
			w.ranks[rank].resume()
		}
		w.moreCalls(1)
		w.run(w.Timeout)
	}
	w.settle(2 * w.recoveryTime())
	if len(w.memberships) > 1 {
		w.failf("only %v go on", w.memberships[1])
	}
}

// A rank that is in no call closes its communicator at some step of a round. The others go on without a vote or a timeout.
func playClose(w *world, size int) {
	w.startAndRun(w.spread(size))
	w.settle(100 * w.Latency)
	closer := w.ranks[pick(w, 0, w.rand.IntN(size))]
	closer.paused = true
	w.moreCalls(1)
	pick(w, w.ranks...).breakConnection()
	w.runSteps(w.rand.IntN(8*size), w.Resend)
	closer.closeCommunicator()
	w.settle(100 * w.Latency)
	if len(w.memberships) > 1 {
		w.failf("only %v go on", w.memberships[1])
	}
}

// Ranks give up a Shrink at any step and call it again. No rank is lost, so no vote or timeout is needed.
func playInterruptedShrink(w *world, size int) {
	w.Shrinks = true
	w.startAndRun(w.spread(size))
	for range w.between(1, 8) {
		pick(w, w.ranks...).breakConnection()
		w.runSteps(w.rand.IntN(8*size), 10*w.Latency)
		pick(w, w.ranks...).repeatShrink()
	}
	w.settle(100 * w.Latency)
}

// The link between the coordinator and another rank breaks during a round, when no call and perhaps no heartbeat uses it.
func playRoundLink(w *world, size int) {
	a, b := []int{0}, []int{w.between(1, size-1)}
	w.startAndRun(w.spread(size, 0))
	w.settle(100 * w.Latency)
	pick(w, w.ranks...).breakConnection()
	w.runSteps(w.rand.IntN(6*size), w.Resend)
	w.partition(a, b)
	w.settle(w.recoveryTime())
	w.expectAllButOneOf(a, b)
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
	w.startAndRun(w.spread(len(winners)+len(losers), losers...))
	w.partition(winners, losers)
	w.settle(w.recoveryTime())
	w.expect(winners)
	w.expectStatus(consensus.NoQuorum, losers)
}

func playOneWay(w *world, size int) {
	winners, losers := w.sides(size)
	w.startAndRun(w.spread(size, losers...))
	if w.oneIn(2) {
		w.cut(winners, losers)
	} else {
		w.cut(losers, winners)
	}
	w.settle(w.recoveryTime())
	w.expect(winners)
}

// One rank that receives nothing gets none of the ranks that it suspects evicted.
func playLoneSuspecter(w *world, size int) {
	suspecter := w.rand.IntN(size)
	w.startAndRun(w.spread(size, suspecter))
	rest := w.others(suspecter)
	w.cut(rest, []int{suspecter})
	for range w.between(1, 3) {
		w.ranks[suspecter].suspect(pick(w, rest...))
		w.pause()
	}
	w.settle(w.recoveryTime())
	w.expect(rest)
}

// startPair returns two ranks on different hosts.
func (w *world) startPair(size int) (a, b []int) {
	pair := w.rand.Perm(size)
	w.startAndRun(w.spread(size, pair[0]))
	return pair[:1], pair[1:2]
}

// expectAllButOneOf allows a bad link to cost one of its ends.
func (w *world) expectAllButOneOf(a, b []int) {
	if out := w.others(w.group()...); len(out) > 0 && !slices.Equal(out, a) && !slices.Equal(out, b) {
		w.failf("the link between %v and %v costs %v", a, b, out)
	}
}

func playBrokenLink(w *world, size int) {
	a, b := w.startPair(size)
	w.cut(a, b)
	if w.oneIn(2) {
		w.cut(b, a)
	}
	w.moreCalls(1)
	w.run(w.recoveryTime())
	w.settle(w.recoveryTime())
	w.expectAllButOneOf(a, b)
}

func playFlappingLink(w *world, size int) {
	a, b := w.startPair(size)
	for range w.between(2, 12) {
		w.moreCalls(1)
		w.cut(a, b)
		if w.oneIn(2) {
			w.cut(b, a)
		}
		w.pause()
		if w.oneIn(2) {
			w.reset(a, b)
		}
		w.heal(a, b)
		w.runSteps(w.rand.IntN(2*size), w.upTo(w.Timeout/2))
	}
	w.settle(w.recoveryTime())
	w.expectAllButOneOf(a, b)
}

// Leaders and voters exit at any step of the vote, and the majority goes on.
func playCascade(w *world, size int) {
	w.startAndRun(make([]int, size))
	victims := w.rand.Perm(pick(w, size, (size+1)/2))[:w.between(1, min((size-1)/2, 4))]
	for i, rank := range victims {
		if p := w.ranks[rank]; i > 0 && w.oneIn(2) {
			p.dying = true
			w.after(w.Timeout, p.exit)
		} else {
			p.exit()
		}
		w.moreCalls(1)
		w.runSteps(w.rand.IntN(8*size), w.Resend)
	}
	w.run(w.Timeout)
	w.settle(w.recoveryTime())
	if !slices.Equal(w.group(), w.others(victims...)) {
		w.failf("%v go on after the exits of %v", w.group(), victims)
	}
}
