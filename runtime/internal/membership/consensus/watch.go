package consensus

import "time"

// Waits, in units of Config.Resend.
const (
	accusedGrace = 16 // for an accused rank that the plan would keep
	answerGrace  = 4  // for the answers to a further try
)

// watch tracks who fails to answer this rank, and gives up when too many do.
// It outlasts ballots, so that rival leaders do not reset each other's patience.
type watch struct {
	owes  set             // has not answered a request
	since []time.Duration // when the oldest such request went out

	stuck  bool // no membership can be had from those who answer
	tries  int
	retry  time.Duration
	settle time.Duration // before this, leave nobody out for silence
}

func (n *Node) expect(rank int) {
	w := &n.round.watch
	if w.owes == nil {
		w.owes, w.since = make(set, n.cfg.Size), make([]time.Duration, n.cfg.Size)
	}
	if !w.owes[rank] {
		w.owes[rank], w.since[rank] = true, n.clock.now
	}
}

// answered is for answers alone: a rank that cannot hear may still send requests.
func (w *watch) answered(rank int) {
	if w.owes != nil {
		w.owes[rank] = false
	}
}

// responsive returns the living members that have not been silent for too long.
func (n *Node) responsive() set {
	w, s := &n.round.watch, n.living()
	if w.owes == nil {
		return s
	}
	unsuspected := n.unsuspected()
	for rank, owes := range w.owes {
		if !owes || !s[rank] {
			continue
		}
		limit := n.cfg.Patience
		if grace := accusedGrace * n.cfg.Resend; !unsuspected[rank] && (limit <= 0 || grace < limit) {
			limit = grace
		}
		if limit <= 0 {
			continue
		}
		if left := limit - (n.clock.now - w.since[rank]); left <= 0 {
			s[rank] = false
		} else if left < n.cfg.Resend<<(maxDoublings+1) { // else a resend comes first
			n.clock.wakeAt(n.clock.now + left)
		}
	}
	return s
}

// assess returns the membership to aim for, if any. While the vote cannot
// succeed it makes the further tries, and after the last gives up.
func (n *Node) assess() (plan set) {
	r, now := &n.round, n.clock.now
	responsive := n.responsive()
	var hope bool
	if l := r.lead; l != nil && l.proposed {
		for rank, voted := range l.votes {
			responsive[rank] = responsive[rank] || voted
		}
		hope = quorum(responsive, n.counted())
	} else {
		plan = n.choose(responsive)
		hope = plan != nil
	}
	switch {
	case hope && r.stuck:
		// A cut has healed, and more answers may be just behind the first.
		r.stuck, r.settle = false, now+answerGrace*n.cfg.Resend
		if r.lead != nil {
			r.lead.due, r.lead.sent = now, 0
		}
		return plan
	case hope:
		return plan
	case !r.stuck:
		r.stuck, r.tries = true, 0
		r.retry = now + n.pause()
	case now < r.retry:
	case r.tries == len(n.cfg.Retries):
		n.fate = NoQuorum
		n.noteAccusation(Accusation{n.cfg.Self, n.cfg.Self})
		r.lead = nil
		return nil
	default:
		r.tries++
		r.retry = now + n.pause()
		if r.lead == nil {
			n.prepare()
		} else {
			r.lead.due, r.lead.sent = now, 0
		}
	}
	n.clock.wakeAt(r.retry)
	return nil
}

// pause returns the time to the next try, or to giving up after the last.
func (n *Node) pause() time.Duration {
	if tries := n.round.tries; tries < len(n.cfg.Retries) {
		return n.cfg.Retries[tries]
	}
	return answerGrace * n.cfg.Resend
}
