package consensus

import "time"

// These waits are in units of Config.Resend.
const (
	suspectGrace = 16 // for a suspected rank that the plan would keep
	answerGrace  = 4  // for the answers to a further try
)

// silence tracks which ranks fail to answer this one, so that it can give up when too many do.
// It outlasts ballots, so that rival leaders do not restart each other's timeouts.
type silence struct {
	owes  set             // the ranks that have not answered a request
	since []time.Duration // when the oldest such request went out, by rank

	stuck  bool          // no membership can be made of the ranks that answer
	tries  int           // the further tries that have been made since then
	retry  time.Duration // when the next try is due
	settle time.Duration // before this time, no rank is left out for its silence
}

// expect notes that a request has gone to a rank.
func (n *Node) expect(rank int) {
	w := &n.instance.silence
	if w.owes == nil {
		w.owes, w.since = make(set, n.cfg.Size), make([]time.Duration, n.cfg.Size)
	}
	if !w.owes[rank] {
		w.owes[rank], w.since[rank] = true, n.clock.now
	}
}

// answered is called only for answers, because a rank that receives nothing may still send requests.
func (w *silence) answered(rank int) {
	if w.owes != nil {
		w.owes[rank] = false
	}
}

// responsive returns the members that have neither exited nor been silent for too long.
func (n *Node) responsive() set {
	w, s := &n.instance.silence, n.alive()
	if w.owes == nil {
		return s
	}
	unsuspected := n.unsuspected()
	for rank, owes := range w.owes {
		if !owes || !s[rank] {
			continue
		}
		limit := n.cfg.Timeout
		if grace := suspectGrace * n.cfg.Resend; !unsuspected[rank] && (limit <= 0 || grace < limit) {
			limit = grace
		}
		if limit <= 0 {
			continue
		}
		if left := limit - (n.clock.now - w.since[rank]); left <= 0 {
			s[rank] = false
		} else if left < n.cfg.Resend<<(maxDoublings+1) { // otherwise a resend wakes the Node first
			n.clock.wakeAt(n.clock.now + left)
		}
	}
	return s
}

// assess returns the membership to aim for, if any. While the vote cannot
// succeed it makes the further tries, and it gives up after the last.
func (n *Node) assess() (plan set) {
	r, now := &n.instance, n.clock.now
	responsive := n.responsive()
	var possible bool
	if l := r.leader; l != nil && l.proposed {
		for rank, voted := range l.votes {
			responsive[rank] = responsive[rank] || voted
		}
		possible = quorum(responsive, n.counted())
	} else {
		plan = n.choose(responsive)
		possible = plan != nil
	}
	switch {
	case possible && r.stuck:
		// A cut has healed, and more answers may be just behind the first.
		r.stuck, r.settle = false, now+answerGrace*n.cfg.Resend
		if r.leader != nil {
			r.leader.due, r.leader.sent = now, 0
		}
		return plan
	case possible:
		return plan
	case !r.stuck:
		r.stuck, r.tries = true, 0
		r.retry = now + n.pause()
	case now < r.retry:
	case r.tries == len(n.cfg.Retries):
		n.status = NoQuorum
		n.noteSuspicion(Suspicion{n.cfg.Self, n.cfg.Self})
		r.leader = nil
		return nil
	default:
		r.tries++
		r.retry = now + n.pause()
		if r.leader == nil {
			n.prepare()
		} else {
			r.leader.due, r.leader.sent = now, 0
		}
	}
	n.clock.wakeAt(r.retry)
	return nil
}

// pause returns the time to the next try, or to giving up after the last.
func (n *Node) pause() time.Duration {
	if tries := n.instance.tries; tries < len(n.cfg.Retries) {
		return n.cfg.Retries[tries]
	}
	return answerGrace * n.cfg.Resend
}
