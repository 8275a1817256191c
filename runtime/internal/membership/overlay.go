package membership

import (
	"context"
	"slices"
)

// outpostRanks returns this rank's overlay peers: the remote ones among the members 1, 2, 4... ranks on.
// With a connection to each, every member can pass news to every other, even past dead ones.
func (g *Group) outpostRanks() (ranks []int) {
	own, _ := slices.BinarySearch(g.members, g.rank)
	for d := 1; d < len(g.members); d *= 2 {
		if rank := g.members[(own+d)%len(g.members)]; !g.IsLocal(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// connectOverlay starts to connect to the overlay peers.
func (g *Group) connectOverlay() {
	for _, rank := range g.outpostRanks() {
		g.session.mesh.Connect(g.peers[rank])
	}
}

// AwaitOverlay connects the group of all ranks to its overlay peers. It returns one that it cannot reach, and why.
func (g *Group) AwaitOverlay(ctx context.Context) (rank int, err error) {
	return g.session.mesh.AwaitConnected(ctx, g.outpostRanks())
}
