package consensus

import "slices"

// acceptor is what a rank has committed itself to in the vote on one epoch.
type acceptor struct {
	promised Ballot
	accepted Ballot
	value    []int
	highest  uint32 // the highest round heard of
}

// promise binds this rank to b. That is a vote as much as accepting is: were a
// rank uncounted after its promise had made one leader's quorum, another
// leader's quorum could miss that one altogether.
func (n *Node) promise(b Ballot) {
	n.round.promised = b
	n.round.highest = max(n.round.highest, b.Round)
	if n.recorded <= n.epoch {
		n.recorded = n.epoch + 1
		n.output.Vote = n.recorded
	}
}

// onBallot answers a leader in either phase. A rank that has given up still
// does, which is safe, and its evidence keeps it out of new proposals.
func (n *Node) onBallot(from int, m Message) {
	r := &n.round
	if m.Ballot.Rank != from || m.Ballot.Round == 0 || m.Kind == kindAccept && !n.successor(m.Value) {
		return
	}
	r.urged = true
	if m.Ballot.less(r.promised) {
		n.send(from, Message{Kind: kindRefuse, Ballot: r.promised})
		return
	}
	if m.Ballot != r.promised || m.Kind == kindAccept && m.Ballot != r.accepted {
		n.yield()
	}
	n.promise(m.Ballot)
	if m.Kind == kindPrepare {
		r.news, r.told = false, from
		n.send(from, Message{Kind: kindPromise, Ballot: m.Ballot, Prior: r.accepted, Value: r.value})
		return
	}
	r.accepted, r.value = m.Ballot, slices.Clone(m.Value)
	n.send(from, Message{Kind: kindAccepted, Ballot: m.Ballot})
}
