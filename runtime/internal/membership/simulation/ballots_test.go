package simulation

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
)

// instance is what the messages show of the vote on one epoch. Its checks fail as
// soon as two groups have become possible, whether or not they come about.
type instance struct {
	promised  []consensus.Ballot         // by rank
	promisers map[consensus.Ballot][]int // whose promises have reached the leader
	proposals []*proposal
}

// proposal is a proposal, and the ranks that have accepted it.
type proposal struct {
	ballot consensus.Ballot
	out    []int
	voters []int
}

func below(a, b consensus.Ballot) bool {
	return a.Round < b.Round || a.Round == b.Round && a.Rank < b.Rank
}

// checkVote holds a rank to its promises, and to recording its vote before it sends it.
func (w *world) checkVote(p *process, m consensus.Message) {
	if p.lastVote <= m.Epoch {
		w.failf("rank %d has recorded vote %d and sends %s", p.rank, p.lastVote, describe(m))
	}
	for uint64(len(w.instances)) <= m.Epoch {
		w.instances = append(w.instances, &instance{promised: make([]consensus.Ballot, len(w.ranks)), promisers: map[consensus.Ballot][]int{}})
	}
	instance := w.instances[m.Epoch]
	if below(m.Ballot, instance.promised[p.rank]) {
		w.failf("rank %d has promised %v and sends %s", p.rank, instance.promised[p.rank], describe(m))
	}
	instance.promised[p.rank] = m.Ballot
	i := slices.IndexFunc(instance.proposals, func(o *proposal) bool { return o.ballot == m.Ballot })
	switch {
	case m.Kind == consensus.KindPrepare:
		return
	case m.Kind == consensus.KindPromise:
		w.checkPrior(p, instance, m)
		return
	case i < 0 && m.Kind == consensus.KindAccept:
		w.checkProposal(p, instance, m)
		i, instance.proposals = len(instance.proposals), append(instance.proposals, &proposal{ballot: m.Ballot, out: m.Value})
	case i < 0 || m.Kind == consensus.KindAccept && !slices.Equal(m.Value, instance.proposals[i].out):
		w.failf("rank %d sends %s, which is not what was proposed", p.rank, describe(m))
	}
	if o := instance.proposals[i]; !slices.Contains(o.voters, p.rank) {
		o.voters = append(o.voters, p.rank)
		w.checkChosen(m.Epoch)
	}
}

// noteArrival counts a promise for the leader that it has reached.
func (w *world) noteArrival(from *process, m consensus.Message) {
	if m.Kind == consensus.KindPromise {
		promisers := w.instances[m.Epoch].promisers
		promisers[m.Ballot] = append(promisers[m.Ballot], from.rank)
	}
}

// latest returns the proposal with the highest ballot of those that fit, or nil.
func (p *instance) latest(fits func(*proposal) bool) (found *proposal) {
	for _, o := range p.proposals {
		if fits(o) && (found == nil || below(found.ballot, o.ballot)) {
			found = o
		}
	}
	return found
}

// checkProposal needs the promises of a quorum, and the last value that any of their senders had accepted.
func (w *world) checkProposal(p *process, instance *instance, m consensus.Message) {
	promisers := append(instance.promisers[m.Ballot], p.rank)
	if !isQuorum(promisers, w.counted(m.Epoch, w.all(), w.now)) {
		w.failf("rank %d has the promises of %v and sends %s", p.rank, promisers, describe(m))
	}
	prior := instance.latest(func(o *proposal) bool {
		return below(o.ballot, m.Ballot) && slices.ContainsFunc(o.voters, func(rank int) bool { return slices.Contains(promisers, rank) })
	})
	if prior != nil && !slices.Equal(prior.out, m.Value) {
		w.failf("rank %d knows of %v under %v and sends %s", p.rank, prior.out, prior.ballot, describe(m))
	}
}

// checkPrior needs a promise to name the last proposal that its sender accepted.
func (w *world) checkPrior(p *process, instance *instance, m consensus.Message) {
	for _, o := range instance.proposals {
		if slices.Contains(o.voters, p.rank) && (below(m.Prior, o.ballot) || m.Prior == o.ballot && !slices.Equal(m.Value, o.out)) {
			w.failf("rank %d has accepted %v under %v and sends %s", p.rank, o.out, o.ballot, describe(m))
		}
	}
}

// checkChosen allows no other proposal after one that a quorum has accepted.
func (w *world) checkChosen(epoch uint64) {
	proposals := w.instances[epoch].proposals
	for _, o := range proposals {
		for _, later := range proposals {
			if below(o.ballot, later.ballot) && !slices.Equal(o.out, later.out) && isQuorum(o.voters, w.counted(epoch, w.all(), w.now)) {
				w.failf("two groups can follow epoch %d: %v have chosen to leave out %v, and ballot %v proposes %v", epoch, o.voters, o.out, later.ballot, later.out)
			}
		}
	}
}

// checkDecided needs a quorum to have accepted a membership under one ballot.
// A leader that is a quorum by itself needs no message for that.
func (w *world) checkDecided(p *process, last uint64, members []int) {
	counted := w.counted(last, w.all(), w.now)
	var chosen *proposal
	if last < uint64(len(w.instances)) {
		chosen = w.instances[last].latest(func(o *proposal) bool { return isQuorum(o.voters, counted) })
	}
	switch {
	case chosen == nil && !isQuorum([]int{p.rank}, counted):
		w.failf("%v go on after epoch %d, which too few have accepted", members, last)
	case chosen != nil && !slices.Equal(w.others(chosen.out...), members):
		w.failf("%v go on after epoch %d, though %v have chosen to leave out %v", members, last, chosen.voters, chosen.out)
	}
}

// checkUnannounced checks the epoch that a last survivor passes through within one
// Advance, with nobody to tell. It must have been proposed while there was.
func (w *world) checkUnannounced(p *process) {
	last := len(w.memberships) - 1
	alone := !slices.ContainsFunc(w.memberships[last], func(rank int) bool { return rank != p.rank && w.ranks[rank].state != dead })
	if alone && last < len(w.instances) {
		if o := w.instances[last].latest(func(o *proposal) bool { return !slices.Contains(o.out, p.rank) }); o != nil {
			w.checkMembership(p, uint64(last+1), w.others(o.out...))
		}
	}
}
