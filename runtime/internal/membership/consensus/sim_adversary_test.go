package consensus

import "slices"

// adversary holds every message, and decides which arrives next.
type adversary struct {
	parcels []parcel
	// A message's chance is its kind's weight times its link's. Kind 0 is a call's.
	kinds [kindAsk + 1]int
	links [usual][usual]int
}

type parcel struct {
	from, to int
	kind     Kind
	arrive   func()
}

// Messages arrive in any order, late, twice or never, while ranks accuse each other, time out and exit.
func playAdversary(w *world, size int) {
	a := new(adversary)
	w.boot(pick(w, make([]int, size), w.spread(size)))
	w.adversary, w.patient, w.Severs = a, true, false
	w.moreCalls(3)
	turn, hurry := w.between(5, 40), w.between(2, 12)
	for step := range w.between(20, 60*size) {
		w.changed = w.now + 2*w.Resend
		if step%turn == 0 {
			a.turn(w)
		}
		if step == 0 || w.oneIn(2*turn) {
			a.provoke(w)
		}
		if w.oneIn(hurry) || len(a.parcels) == 0 {
			w.run(w.upTo(2 * w.Resend))
		}
		a.deliver(w)
	}
	w.adversary, w.patient = nil, false
	for _, p := range a.parcels {
		w.after(w.upTo(w.Latency), p.arrive)
	}
	w.calm()
}

// turn favours the links within some ranks, and starves some kinds of message.
func (a *adversary) turn(w *world) {
	for kind := range a.kinds {
		a.kinds[kind] = pick(w, 1, 30, 30)
	}
	a.kinds[kindDecided] = pick(w, 1, 1, 1, 30)
	inside, _ := w.sides(len(w.ranks))
	for from := range w.ranks {
		for to := range w.ranks {
			if a.links[from][to] = 1; slices.Contains(inside, from) == slices.Contains(inside, to) {
				a.links[from][to] = 100
			}
		}
	}
}

func (a *adversary) provoke(w *world) {
	switch p := pick(w, w.ranks...); w.rand.IntN(8) {
	case 0:
		p.exit()
	case 1:
		p.dying = true
	default:
		accused := pick(w, w.others(p.rank)...)
		p.do(func() { p.accuse(accused) })
	}
}

// deliver hands over one message, or none if all are out of favour.
func (a *adversary) deliver(w *world) {
	weight := func(p parcel) int { return a.kinds[p.kind] * a.links[p.from][p.to] }
	total := 300
	for _, p := range a.parcels {
		total += weight(p)
	}
	lot := w.rand.IntN(total)
	for i, p := range a.parcels {
		if lot -= weight(p); lot >= 0 {
			continue
		}
		if p.kind == 0 || !w.oneIn(8) {
			a.parcels = slices.Delete(a.parcels, i, i+1)
		}
		if p.kind == 0 || !w.oneIn(8) {
			p.arrive()
		}
		return
	}
}
