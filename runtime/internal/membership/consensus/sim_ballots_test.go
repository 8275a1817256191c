package consensus

import "slices"

// poll is what the messages show of the vote on one epoch. Its checks fail as
// soon as two groups have become possible, whether or not they come about.
type poll struct {
	promised  []Ballot         // by rank
	backers   map[Ballot][]int // whose promises have reached the leader
	proposals []*motion
}

// motion is a proposal, and the ranks that have accepted it.
type motion struct {
	ballot Ballot
	out    []int
	voters []int
}

func below(a, b Ballot) bool { return a.Round < b.Round || a.Round == b.Round && a.Rank < b.Rank }

// checkVote holds a rank to its promises, and to recording its vote before it sends it.
func (w *world) checkVote(p *process, m Message) {
	if p.page <= m.Epoch {
		w.failf("rank %d has recorded vote %d and sends %s", p.rank, p.page, describe(m))
	}
	for uint64(len(w.polls)) <= m.Epoch {
		w.polls = append(w.polls, &poll{promised: make([]Ballot, len(w.ranks)), backers: map[Ballot][]int{}})
	}
	poll := w.polls[m.Epoch]
	if below(m.Ballot, poll.promised[p.rank]) {
		w.failf("rank %d has promised %v and sends %s", p.rank, poll.promised[p.rank], describe(m))
	}
	poll.promised[p.rank] = m.Ballot
	i := slices.IndexFunc(poll.proposals, func(o *motion) bool { return o.ballot == m.Ballot })
	switch {
	case m.Kind == kindPrepare:
		return
	case m.Kind == kindPromise:
		w.checkPrior(p, poll, m)
		return
	case i < 0 && m.Kind == kindAccept:
		w.checkProposal(p, poll, m)
		i, poll.proposals = len(poll.proposals), append(poll.proposals, &motion{ballot: m.Ballot, out: m.Value})
	case i < 0 || m.Kind == kindAccept && !slices.Equal(m.Value, poll.proposals[i].out):
		w.failf("rank %d sends %s, which is not what was proposed", p.rank, describe(m))
	}
	if o := poll.proposals[i]; !slices.Contains(o.voters, p.rank) {
		o.voters = append(o.voters, p.rank)
		w.checkChosen(m.Epoch)
	}
}

// noteArrival counts a promise for the leader that it has reached.
func (w *world) noteArrival(from *process, m Message) {
	if m.Kind == kindPromise {
		backers := w.polls[m.Epoch].backers
		backers[m.Ballot] = append(backers[m.Ballot], from.rank)
	}
}

// latest returns the proposal with the highest ballot of those that fit, or nil.
func (p *poll) latest(fits func(*motion) bool) (found *motion) {
	for _, o := range p.proposals {
		if fits(o) && (found == nil || below(found.ballot, o.ballot)) {
			found = o
		}
	}
	return found
}

// checkProposal needs enough promises, and the last value that any of their senders had accepted.
func (w *world) checkProposal(p *process, poll *poll, m Message) {
	backers := append(poll.backers[m.Ballot], p.rank)
	if !enough(backers, w.counted(m.Epoch, w.all(), w.now)) {
		w.failf("rank %d has the promises of %v and sends %s", p.rank, backers, describe(m))
	}
	prior := poll.latest(func(o *motion) bool {
		return below(o.ballot, m.Ballot) && slices.ContainsFunc(o.voters, func(rank int) bool { return slices.Contains(backers, rank) })
	})
	if prior != nil && !slices.Equal(prior.out, m.Value) {
		w.failf("rank %d knows of %v under %v and sends %s", p.rank, prior.out, prior.ballot, describe(m))
	}
}

// checkPrior needs a promise to own up to the last proposal that its sender accepted.
func (w *world) checkPrior(p *process, poll *poll, m Message) {
	for _, o := range poll.proposals {
		if slices.Contains(o.voters, p.rank) && (below(m.Prior, o.ballot) || m.Prior == o.ballot && !slices.Equal(m.Value, o.out)) {
			w.failf("rank %d has accepted %v under %v and sends %s", p.rank, o.out, o.ballot, describe(m))
		}
	}
}

// checkChosen allows no other proposal after one that enough ranks have accepted.
func (w *world) checkChosen(epoch uint64) {
	proposals := w.polls[epoch].proposals
	for _, o := range proposals {
		for _, later := range proposals {
			if below(o.ballot, later.ballot) && !slices.Equal(o.out, later.out) && enough(o.voters, w.counted(epoch, w.all(), w.now)) {
				w.failf("two groups can follow epoch %d: %v have chosen to leave out %v, and ballot %v proposes %v", epoch, o.voters, o.out, later.ballot, later.out)
			}
		}
	}
}

// checkDecided needs enough ranks to have accepted a membership under one ballot.
// A leader that is enough by itself needs no message for that.
func (w *world) checkDecided(p *process, last uint64, members []int) {
	counted := w.counted(last, w.all(), w.now)
	var chosen *motion
	if last < uint64(len(w.polls)) {
		chosen = w.polls[last].latest(func(o *motion) bool { return enough(o.voters, counted) })
	}
	switch {
	case chosen == nil && !enough([]int{p.rank}, counted):
		w.failf("%v go on after epoch %d, which too few have accepted", members, last)
	case chosen != nil && !slices.Equal(w.others(chosen.out...), members):
		w.failf("%v go on after epoch %d, though %v have chosen to leave out %v", members, last, chosen.voters, chosen.out)
	}
}

// checkUntold checks the epoch that a last survivor passes through within one
// Advance, with nobody to tell. It must have been proposed while there was.
func (w *world) checkUntold(p *process) {
	last := len(w.memberships) - 1
	alone := !slices.ContainsFunc(w.memberships[last], func(rank int) bool { return rank != p.rank && w.ranks[rank].state != dead })
	if alone && last < len(w.polls) {
		if o := w.polls[last].latest(func(o *motion) bool { return !slices.Contains(o.out, p.rank) }); o != nil {
			w.checkMembership(p, uint64(last+1), w.others(o.out...))
		}
	}
}
