package membership

// Drainer takes in the messages that a rank has sent, so that its link has room for more.
type Drainer interface {
	// Drain runs on the goroutine that reads the rank's control connection, and must not wait for a peer.
	Drain(rank int)
}

// SetDrainer says who serves the members' calls of AskToDrain. Until then they are ignored.
func (g *Group) SetDrainer(d Drainer) { g.drainer.Store(&d) }

// AskToDrain tells a member that this rank's link for sends to it has no room. No answer comes.
func (g *Group) AskToDrain(rank int) {
	g.session.topic.Post(g.worldRanks[rank], message{Group: &groupMessage{ID: g.id, Drain: true}})
}

func (g *Group) drain(peer int) {
	if d, rank := g.drainer.Load(), g.rankOf(peer); d != nil && rank >= 0 {
		(*d).Drain(rank)
	}
}

// ConnectAll starts to make control connections to all members, so that this rank sees the exit of any.
func (g *Group) ConnectAll() {
	for _, peer := range g.memberWorldRanks {
		g.mesh.Connect(peer)
	}
}
