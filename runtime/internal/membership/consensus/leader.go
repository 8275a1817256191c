package consensus

import (
	"slices"
	"time"
)

// leader is the state of one ballot of this rank's.
type leader struct {
	ballot   Ballot
	proposed bool // the second phase has begun
	votes    set  // of the current phase
	prior    Ballot
	value    []int // accepted under prior, or proposed
	waiting  bool  // it has a quorum and a plan, and waits for stragglers
	sent     int
	due      time.Duration
}

// prepare starts a ballot above all that this rank has heard of.
func (n *Node) prepare() {
	r := &n.round
	n.promise(Ballot{r.highest + 1, n.cfg.Self})
	r.lead = &leader{ballot: r.promised, prior: r.accepted, value: r.value}
	n.beginPhase()
}

func (n *Node) beginPhase() {
	l := n.round.lead
	l.votes, l.sent = make(set, n.cfg.Size), 0
	l.votes[n.cfg.Self] = true
	n.canvass()
}

// canvass sends the current phase's request to all who have not granted it.
func (n *Node) canvass() {
	l := n.round.lead
	m := Message{Kind: kindPrepare, Ballot: l.ballot}
	if l.proposed {
		m.Kind, m.Value = kindAccept, l.value
	}
	for _, rank := range n.members {
		if !l.votes[rank] && !n.known.exited(rank) {
			n.send(rank, m)
			n.expect(rank)
		}
	}
	l.due = n.clock.now + n.backoff(l.sent)
	l.sent++
}

func (n *Node) onAnswer(from int, m Message) {
	r := &n.round
	r.answered(from)
	l := r.lead
	switch {
	case m.Kind == kindRefuse:
		r.highest = max(r.highest, m.Ballot.Round)
		if l != nil && l.ballot.less(m.Ballot) {
			n.yield()
		}
	case l == nil || m.Ballot != l.ballot || l.proposed != (m.Kind == kindAccepted):
	case l.proposed || !l.prior.less(m.Prior):
		l.votes[from] = true
	case n.successor(m.Value):
		l.votes[from] = true
		l.prior, l.value = m.Prior, slices.Clone(m.Value)
	}
}

// conduct moves the ballot on. plan is the membership to propose if all who
// may still answer do.
func (n *Node) conduct(plan set) {
	r := &n.round
	l, counted := r.lead, n.counted()
	l.waiting = false
	if !l.proposed && quorum(l.votes, counted) {
		// A value that anybody has accepted may have been chosen, so it stands.
		if l.proposed = l.prior.Round > 0; !l.proposed && plan != nil {
			l.value, l.proposed = n.proposal(plan)
			l.waiting = !l.proposed
		}
		if l.proposed {
			r.accepted, r.value = l.ballot, l.value
			n.beginPhase()
		}
	}
	if l.proposed && quorum(l.votes, counted) {
		n.announce(l.value)
		return
	}
	if n.clock.now >= l.due {
		n.canvass()
	}
	n.clock.wakeAt(l.due)
}

// proposal returns the ranks to leave out, once all the others have promised.
func (n *Node) proposal(plan set) (out []int, ready bool) {
	r := &n.round
	if n.clock.now < r.settle && !r.lead.hasAll(n.living()) {
		n.clock.wakeAt(r.settle)
		return nil, false
	}
	if len(n.known.accusations) > 0 {
		if quick := n.choose(n.withoutStopped()); quick != nil {
			plan = quick
		}
	}
	if !r.lead.hasAll(plan) {
		return nil, false
	}
	return plan.ranks(false), true
}

func (l *leader) hasAll(s set) bool {
	for rank, in := range s {
		if in && !l.votes[rank] {
			return false
		}
	}
	return true
}

// withoutStopped returns the responsive ranks less those not worth waiting for:
// the accused of an accuser who has promised while none of them has. One of
// them answering suggests that it was the accuser who was cut off.
func (n *Node) withoutStopped() set {
	votes, s := n.round.lead.votes, n.responsive()
	credible := slices.Clone(votes)
	for _, a := range n.known.accusations {
		if votes[a[1]] && !n.known.exited(a[1]) {
			credible[a[0]] = false
		}
	}
	for _, a := range n.known.accusations {
		if credible[a[0]] {
			s[a[1]] = false
		}
	}
	return s
}

// announce adopts a chosen value and tells the old members, left out or not.
func (n *Node) announce(out []int) {
	living := n.living()
	n.enter(n.epoch+1, out)
	n.announced = true
	for rank, lives := range living {
		if lives && rank != n.cfg.Self {
			n.send(rank, Message{Kind: kindDecided})
		}
	}
}
