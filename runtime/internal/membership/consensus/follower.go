package consensus

import (
	"slices"
	"time"
)

const (
	// none stands for no rank.
	none = -1
	// maxMisses is the most timeouts that a rank waits through before it leads.
	// Each rank of a minority has to lead once to learn that it has no quorum.
	maxMisses = 4
	// maxDeferrals bounds how often the progress of other leaders restarts a rank's timer.
	// Otherwise leaders without a quorum could take turns at keeping it waiting.
	maxDeferrals = 6
	// maxPreemptions bounds how often the wait of a preempted leader doubles.
	maxPreemptions = 8
)

// follower is the state of a rank that waits for another to lead.
type follower struct {
	target      int  // the rank that should lead
	informed    int  // the rank that was last sent this rank's evidence
	newEvidence bool // more evidence has come since then

	due         time.Duration
	restart     bool // due must be set again
	timeouts    int
	misses      int // the timeouts since a leader last reported progress
	deferrals   int
	preemptions int
}

// candidates lists who may lead, in order.
func (n *Node) candidates() []int {
	if ranks := n.unsuspected().ranks(true); len(ranks) > 0 {
		return ranks
	}
	if ranks := n.choose(n.alive()).ranks(true); len(ranks) > 0 {
		return ranks
	}
	return []int{n.cfg.Self}
}

// follow sends the evidence to the leader, or takes the lead. This rank leads at once if it is the first
// candidate. Otherwise it waits through more timeouts the further down the list it is.
func (n *Node) follow() {
	r, self := &n.instance, n.cfg.Self
	candidates := n.candidates()
	target := candidates[0]
	if r.promised.Round > 0 && r.promised.Rank != self && slices.Contains(candidates, r.promised.Rank) {
		target = r.promised.Rank
	}
	first, changed := r.target == none, target != r.target
	r.target = target
	informed := r.promised.Round > 0 && r.informed == target
	switch {
	case changed && target == self:
		n.prepare()
		return
	case target != self && (r.newEvidence || changed && !informed):
		r.newEvidence, r.informed = false, target
		n.send(target, Message{Kind: KindRequest})
		r.restart = r.restart || first || changed && !informed
	}
	if !first && !r.restart {
		if n.clock.now < r.due {
			return
		}
		place := slices.Index(candidates, self)
		if r.misses >= maxMisses || place >= 0 && r.misses >= max(place, 1) {
			n.prepare()
			return
		}
		n.remind(candidates)
	}
	r.restart = false
	// Rival leaders wait longer after each preemption, until one has time to finish.
	r.due = n.clock.now + n.backoff(r.timeouts)<<r.preemptions
}

// remind asks the leader again, and also asks one more rank in case the leader
// is unreachable. That rank may know the decision, or may lead.
func (n *Node) remind(candidates []int) {
	r := &n.instance
	r.timeouts++
	r.misses++
	ranks := []int{r.target, candidates[r.misses%len(candidates)]}
	if r.promised.Round > 0 {
		ranks = append(ranks, r.promised.Rank)
	}
	slices.Sort(ranks)
	for _, rank := range slices.Compact(ranks) {
		if rank != n.cfg.Self && !n.evidence.exited(rank) {
			n.send(rank, Message{Kind: KindRequestAgain})
		}
	}
}

// yield gives way to a higher ballot, or gives it time for its second phase.
func (n *Node) yield() {
	r := &n.instance
	if r.leader != nil {
		r.leader, r.misses, r.restart = nil, 0, true
		r.preemptions = min(r.preemptions+1, maxPreemptions)
	} else if r.deferrals < maxDeferrals {
		r.deferrals++
		r.restart = true
	}
}

func (n *Node) onRequest(from int, m Message, newEvidence bool) {
	r := &n.instance
	r.begun = r.begun || !n.evidence.empty()
	r.newEvidence = r.newEvidence || newEvidence
	if m.Kind == KindRequestAgain && r.leader != nil && r.leader.waiting {
		n.send(from, Message{Kind: KindBusy})
	}
}

// onBusy trusts a leader that has a quorum, and forgets which ranks have not answered this one.
func (n *Node) onBusy() {
	if r := &n.instance; r.leader == nil {
		r.misses, r.silence = 0, silence{}
	}
}
