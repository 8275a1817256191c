package simulation

import "time"

// Ranks suspect each other, and the network changes sides every few steps.
func playRivals(w *world, size int) {
	w.startAndRun(pick(w, allBut(size), w.spread(size)))
	for range w.between(3, 20) {
		a, b := w.sides(size)
		w.heal(w.all(), w.all())
		w.partition(a, b)
		if p := w.ranks[pick(w, pick(w, a, b)...)]; w.oneIn(3) {
			suspect := pick(w, w.others(p.rank)[:2]...)
			p.do(func() { p.suspect(suspect) })
		} else if w.oneIn(8) {
			p.dying = true
		}
		w.runSteps(w.rand.IntN(3*size), 20*w.Resend)
	}
	w.endFaults()
}

func playChaos(w *world, size int) {
	w.startAndRun(w.spread(size))
	for range w.between(1, 12) {
		w.anyFault()
		w.moreCalls(uint64(w.rand.IntN(2)))
		w.pause()
	}
	w.endFaults()
}

func (w *world) anyFault() {
	p := pick(w, w.ranks...)
	a, b := w.sides(len(w.ranks))
	if w.oneIn(2) {
		a, b = b, a
	}
	if w.oneIn(3) {
		a, b = a[:1], []int{pick(w, b...)}
	}
	switch w.rand.IntN(18) {
	case 0:
		p.exit()
	case 1:
		p.dying = true
	case 2:
		if w.oneIn(2) {
			w.killHost(p.host)
		}
	case 3, 4:
		p.stop()
		w.after(w.upTo(pick(w, w.Resend, 3*w.Timeout)), p.resume)
	case 5:
		p.lag = w.upTo(w.Timeout)
		w.fault("%d lags by %v", p.rank, p.lag)
	case 6, 7:
		w.partition(a, b)
	case 8:
		w.cut(a, b)
	case 9, 10:
		w.reset(a, b)
	case 11, 12:
		w.heal(w.all(), w.all())
	case 13:
		p.do(func() { p.suspect(a[0]) })
	case 14:
		p.idle = true
	case 15, 16:
		p.do(p.breakConnection)
	case 17:
		p.do(p.closeCommunicator)
	}
}

// endFaults ends the faults, though cuts may stay, and has the ranks settle.
func (w *world) endFaults() {
	if !w.oneIn(4) {
		w.heal(w.all(), w.all())
	}
	var lag time.Duration
	for _, p := range w.ranks {
		lag = max(lag, p.lag)
		p.lag, p.dying = 0, false
		p.resume()
		p.stopIdling()
	}
	w.changed = w.now + 2*lag // when the last slow message has come
	w.settle(3 * w.recoveryTime())
}
