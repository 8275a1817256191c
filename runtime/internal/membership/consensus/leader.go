package consensus

import (
	"slices"
	"time"
)

// leader is the state of one ballot of this rank's.
type leader struct {
	ballot   Ballot
	proposed bool // the second phase has begun
	votes    set  // the ranks that have granted the current phase
	prior    Ballot
	value    []int // the value accepted under prior, and later the one proposed
	waiting  bool  // the leader has a quorum and a plan, and waits for stragglers
	sent     int
	due      time.Duration
}

// prepare starts a ballot above all that this rank has heard of.
func (n *Node) prepare() {
	r := &n.instance
	n.promise(Ballot{r.highest + 1, n.cfg.Self})
	r.leader = &leader{ballot: r.promised, prior: r.accepted, value: r.value}
	n.beginPhase()
}

func (n *Node) beginPhase() {
	l := n.instance.leader
	l.votes, l.sent = make(set, n.cfg.Size), 0
	l.votes[n.cfg.Self] = true
	n.sendPhase()
}

// sendPhase sends the current phase's request to all who have not granted it.
func (n *Node) sendPhase() {
	l := n.instance.leader
	m := Message{Kind: KindPrepare, Ballot: l.ballot}
	if l.proposed {
		m.Kind, m.Value = KindAccept, l.value
	}
	for _, rank := range n.members {
		if !l.votes[rank] && !n.evidence.exited(rank) {
			n.send(rank, m)
			n.expect(rank)
		}
	}
	l.due = n.clock.now + n.backoff(l.sent)
	l.sent++
}

func (n *Node) onAnswer(from int, m Message) {
	r := &n.instance
	r.answered(from)
	l := r.leader
	switch {
	case m.Kind == KindRefuse:
		r.highest = max(r.highest, m.Ballot.Round)
		if l != nil && l.ballot.less(m.Ballot) {
			n.yield()
		}
	case l == nil || m.Ballot != l.ballot || l.proposed != (m.Kind == KindAccepted):
	case l.proposed || !l.prior.less(m.Prior):
		l.votes[from] = true
	case n.canFollow(m.Value):
		l.votes[from] = true
		l.prior, l.value = m.Prior, slices.Clone(m.Value)
	}
}

// advanceBallot moves the ballot on. plan is the membership to propose if all who
// may still answer do.
func (n *Node) advanceBallot(plan set) {
	r := &n.instance
	l, counted := r.leader, n.counted()
	l.waiting = false
	if !l.proposed && quorum(l.votes, counted) {
		// A value that anybody has accepted may have been chosen, so it stands.
		l.proposed = l.prior.Round > 0
		if !l.proposed && plan != nil {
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
		n.sendPhase()
	}
	n.clock.wakeAt(l.due)
}

// proposal returns the ranks to leave out, once all the others have promised.
func (n *Node) proposal(plan set) (out []int, ready bool) {
	r := &n.instance
	if n.clock.now < r.settle && !r.leader.hasAll(n.alive()) {
		n.clock.wakeAt(r.settle)
		return nil, false
	}
	if len(n.evidence.suspicions) > 0 {
		if quick := n.choose(n.withoutStopped()); quick != nil {
			plan = quick
		}
	}
	if !r.leader.hasAll(plan) {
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

// withoutStopped returns the responsive ranks less those that are probably stopped and so not worth
// waiting for. Those are the suspects of a rank that has promised while none of its suspects has. If one
// of them does answer, it is more likely that the suspecting rank was cut off.
func (n *Node) withoutStopped() set {
	votes, s := n.instance.leader.votes, n.responsive()
	credible := slices.Clone(votes)
	for _, a := range n.evidence.suspicions {
		if votes[a[1]] && !n.evidence.exited(a[1]) {
			credible[a[0]] = false
		}
	}
	for _, a := range n.evidence.suspicions {
		if credible[a[0]] {
			s[a[1]] = false
		}
	}
	return s
}

// announce adopts a chosen value and tells all members of the last epoch, including those left out.
func (n *Node) announce(out []int) {
	alive := n.alive()
	n.enter(n.epoch+1, out)
	n.announced = true
	for rank, lives := range alive {
		if lives && rank != n.cfg.Self {
			n.send(rank, Message{Kind: KindDecided})
		}
	}
}
