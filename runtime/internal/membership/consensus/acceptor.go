package consensus

import "slices"

// acceptor is what a rank has committed itself to in the vote on one epoch.
type acceptor struct {
	promised Ballot
	accepted Ballot
	value    []int
	highest  uint32 // the highest round heard of
}

// promise binds this rank to b. A promise is recorded as a vote, just as an acceptance is. If a rank
// could stop being counted after its promise had completed one leader's quorum, another leader's quorum
// might not intersect that one.
func (n *Node) promise(b Ballot) {
	n.instance.promised = b
	n.instance.highest = max(n.instance.highest, b.Round)
	if n.recorded <= n.epoch {
		n.recorded = n.epoch + 1
		n.output.Vote = n.recorded
	}
}

// onBallot answers a leader in either phase. A rank that has given up still
// answers, which is safe, and its evidence keeps it out of new proposals.
func (n *Node) onBallot(from int, m Message) {
	r := &n.instance
	if m.Ballot.Rank != from || m.Ballot.Round == 0 || m.Kind == KindAccept && !n.canFollow(m.Value) {
		return
	}
	r.begun = true
	if m.Ballot.less(r.promised) {
		n.send(from, Message{Kind: KindRefuse, Ballot: r.promised})
		return
	}
	if m.Ballot != r.promised || m.Kind == KindAccept && m.Ballot != r.accepted {
		n.yield()
	}
	n.promise(m.Ballot)
	if m.Kind == KindPrepare {
		r.newEvidence, r.informed = false, from
		n.send(from, Message{Kind: KindPromise, Ballot: m.Ballot, Prior: r.accepted, Value: r.value})
		return
	}
	r.accepted, r.value = m.Ballot, slices.Clone(m.Value)
	n.send(from, Message{Kind: KindAccepted, Ballot: m.Ballot})
}
