package vote

import "slices"

// poll is what the messages show of the vote on one epoch. Its checks fail as
// soon as two groups have become possible, whether or not they come about.
type poll struct {
	promised  []Ballot // by rank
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
		w.polls = append(w.polls, &poll{promised: make([]Ballot, len(w.ranks))})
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
		i, poll.proposals = len(poll.proposals), append(poll.proposals, &motion{ballot: m.Ballot, out: m.Value})
	case i < 0 || m.Kind == kindAccept && !slices.Equal(m.Value, poll.proposals[i].out):
		w.failf("rank %d sends %s, which is not what was proposed", p.rank, describe(m))
	}
	if o := poll.proposals[i]; !slices.Contains(o.voters, p.rank) {
		o.voters = append(o.voters, p.rank)
		w.checkChosen(m.Epoch)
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
	if enough([]int{p.rank}, counted) {
		return
	}
	if last >= uint64(len(w.polls)) || !slices.ContainsFunc(w.polls[last].proposals, func(o *motion) bool {
		return slices.Equal(w.others(o.out...), members) && enough(o.voters, counted)
	}) {
		w.failf("%v go on after epoch %d, which too few have accepted", members, last)
	}
}
