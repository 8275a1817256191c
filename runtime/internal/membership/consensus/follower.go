package consensus

import (
	"slices"
	"time"
)

const (
	nobody = -1
	// maxMisses is the most timeouts that a rank sits through before it leads.
	// Each rank of a minority has to try for itself to learn that it is one.
	maxMisses = 4
	// maxRespites bounds how often others' progress puts off a rank's timeout,
	// or leaders without a quorum could take turns at it.
	maxRespites = 6
	// maxDefeats bounds the doublings of a beaten leader's wait.
	maxDefeats = 8
)

// follower is the state of a rank that waits for another to lead.
type follower struct {
	target int  // who should lead
	told   int  // who has this rank's evidence, unless there is news
	news   bool // evidence has come since

	due      time.Duration
	restart  bool // set due afresh
	timeouts int
	misses   int // timeouts since a leader last vouched for the vote
	respites int
	defeats  int
}

// candidates lists who may lead, in order.
func (n *Node) candidates() []int {
	if ranks := n.unsuspected().ranks(true); len(ranks) > 0 {
		return ranks
	}
	if ranks := n.choose(n.living()).ranks(true); len(ranks) > 0 {
		return ranks
	}
	return []int{n.cfg.Self}
}

// follow hands the evidence to the leader, or takes the lead: at once if it
// falls to this rank, and otherwise after timeouts that grow with its place.
func (n *Node) follow() {
	r, self := &n.round, n.cfg.Self
	candidates := n.candidates()
	target := candidates[0]
	if r.promised.Round > 0 && r.promised.Rank != self && slices.Contains(candidates, r.promised.Rank) {
		target = r.promised.Rank
	}
	first, changed := r.target == nobody, target != r.target
	r.target = target
	informed := r.promised.Round > 0 && r.told == target
	switch {
	case changed && target == self:
		n.prepare()
		return
	case target != self && (r.news || changed && !informed):
		r.news, r.told = false, target
		n.send(target, Message{Kind: kindWant})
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
	// Rival leaders wait longer after each defeat, until one has time to finish.
	r.due = n.clock.now + n.backoff(r.timeouts)<<r.defeats
}

// remind asks the leader again, and draws in one more rank in case the leader
// is out of reach: that one may know the decision, or lead.
func (n *Node) remind(candidates []int) {
	r := &n.round
	r.timeouts++
	r.misses++
	ranks := []int{r.target, candidates[r.misses%len(candidates)]}
	if r.promised.Round > 0 {
		ranks = append(ranks, r.promised.Rank)
	}
	slices.Sort(ranks)
	for _, rank := range slices.Compact(ranks) {
		if rank != n.cfg.Self && !n.known.exited(rank) {
			n.send(rank, Message{Kind: kindWantAgain})
		}
	}
}

// yield gives way to a higher ballot, or gives it time for its second phase.
func (n *Node) yield() {
	r := &n.round
	if r.lead != nil {
		r.lead, r.misses, r.restart = nil, 0, true
		r.defeats = min(r.defeats+1, maxDefeats)
	} else if r.respites < maxRespites {
		r.respites++
		r.restart = true
	}
}

func (n *Node) onWant(from int, m Message, news bool) {
	r := &n.round
	r.urged = r.urged || !n.known.empty()
	r.news = r.news || news
	if m.Kind == kindWantAgain && r.lead != nil && r.lead.waiting {
		n.send(from, Message{Kind: kindBusy})
	}
}

// onBusy trusts a leader that has a quorum, whoever was silent to this rank.
func (n *Node) onBusy() {
	if r := &n.round; r.lead == nil {
		r.misses, r.watch = 0, watch{}
	}
}
