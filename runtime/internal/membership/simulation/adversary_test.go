package simulation

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
)

// adversary holds every message, and decides which arrives next.
type adversary struct {
	packets []packet
	// A message's chance is the weight of its class times that of its link.
	classes [classes]int
	links   [usual][usual]int
}

type packet struct {
	from, to int
	class    class
	arrive   func()
}

// Messages arrive in any order, late, twice or never, while ranks suspect each other, time out and exit.
func playAdversary(w *world, size int) {
	a := new(adversary)
	w.startAndRun(pick(w, make([]int, size), w.spread(size)))
	w.adversary, w.Severs = a, false
	w.setHeartbeats(0)
	w.moreCalls(3)
	turn, hurry := w.between(5, 40), w.between(2, 12)
	for step := range w.between(20, 90*size) {
		w.changed = w.now + 2*w.Resend
		if step%turn == 0 {
			a.turn(w)
		}
		if step == 0 || w.oneIn(2*turn) {
			a.injectFault(w)
		}
		if w.oneIn(hurry) || len(a.packets) == 0 {
			w.run(w.upTo(2 * w.Resend))
		}
		a.deliver(w)
	}
	w.adversary = nil
	w.setHeartbeats(w.Timeout)
	for _, p := range a.packets {
		w.after(w.upTo(w.Latency), p.arrive)
	}
	w.endFaults()
}

// turn favours the links within some ranks, and starves some classes of message.
func (a *adversary) turn(w *world) {
	for c := range a.classes {
		a.classes[c] = pick(w, 1, 30, 30)
	}
	a.classes[consensus.KindDecided] = pick(w, 1, 1, 1, 30)
	inside, _ := w.sides(len(w.ranks))
	for from := range w.ranks {
		for to := range w.ranks {
			a.links[from][to] = 1
			if slices.Contains(inside, from) == slices.Contains(inside, to) {
				a.links[from][to] = 100
			}
		}
	}
}

func (a *adversary) injectFault(w *world) {
	switch p := pick(w, w.ranks...); w.rand.IntN(9) {
	case 0:
		p.exit()
	case 1:
		p.dying = true
	case 2:
		p.do(p.breakConnection)
		p.do(p.repeatShrink)
	default:
		suspect := pick(w, w.others(p.rank)...)
		p.do(func() { p.suspect(suspect) })
	}
}

// deliver hands over one message, or none if all are out of favour.
func (a *adversary) deliver(w *world) {
	weight := func(p packet) int { return a.classes[p.class] * a.links[p.from][p.to] }
	total := 300
	for _, p := range a.packets {
		total += weight(p)
	}
	lot := w.rand.IntN(total)
	for i, p := range a.packets {
		lot -= weight(p)
		if lot >= 0 {
			continue
		}
		if p.class.isReliable() || !w.oneIn(8) {
			a.packets = slices.Delete(a.packets, i, i+1)
		}
		if p.class.isReliable() || !w.oneIn(8) {
			p.arrive()
		}
		return
	}
}
