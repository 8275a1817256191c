package membership

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/control"
)

// rankMap relates a group's ranks to world ranks. It is immutable, and so are the slices that it returns.
type rankMap struct {
	mesh       *control.Mesh
	rank       int
	worldRanks []int // by rank
	// members are the ranks that take part, ascending. Only a view lacks any.
	members          []int
	memberWorldRanks []int
	hasRemote        bool // some member is not local
}

// newRankMap takes the world rank of each rank, and those of the members. nil stands for all.
func newRankMap(mesh *control.Mesh, worldRanks, memberWorldRanks []int) rankMap {
	m := rankMap{mesh: mesh, rank: slices.Index(worldRanks, mesh.Rank()), worldRanks: worldRanks}
	m.members, m.memberWorldRanks = make([]int, 0, len(worldRanks)), make([]int, 0, len(worldRanks))
	for rank, peer := range worldRanks {
		if memberWorldRanks == nil || slices.Contains(memberWorldRanks, peer) {
			m.members = append(m.members, rank)
			m.memberWorldRanks = append(m.memberWorldRanks, peer)
			m.hasRemote = m.hasRemote || mesh.IsRemote(peer)
		}
	}
	return m
}

func allRanks(size int) []int {
	ranks := make([]int, size)
	for rank := range ranks {
		ranks[rank] = rank
	}
	return ranks
}

// Members returns the ranks that take part, ascending.
func (m *rankMap) Members() []int { return m.members }

// WorldRanks returns the world rank of each rank.
func (m *rankMap) WorldRanks() []int { return m.worldRanks }

// WorldRanksOf returns the world ranks of some ranks, ascending.
func (m *rankMap) WorldRanksOf(ranks []int) (worldRanks []int) {
	for _, rank := range ranks {
		worldRanks = append(worldRanks, m.worldRanks[rank])
	}
	slices.Sort(worldRanks)
	return worldRanks
}

// rankOf returns the member with a world rank, or -1.
func (m *rankMap) rankOf(worldRank int) int {
	if i := slices.Index(m.memberWorldRanks, worldRank); i >= 0 {
		return m.members[i]
	}
	return -1
}

// IsLocal reports whether a rank is this one, or shares memory with it.
func (m *rankMap) IsLocal(rank int) bool { return !m.mesh.IsRemote(m.worldRanks[rank]) }

// isElsewhere reports whether a rank is on another machine.
func (m *rankMap) isElsewhere(rank int) bool {
	return m.mesh.Machine(m.worldRanks[rank]) != m.mesh.Machine(m.mesh.Rank())
}

func (m *rankMap) membersOnThisMachine() []int {
	return slices.DeleteFunc(slices.Clone(m.members), m.isElsewhere)
}

// otherMembers returns the members but for this rank, starting after it and wrapping around.
func (m *rankMap) otherMembers() []int {
	own, _ := slices.BinarySearch(m.members, m.rank)
	return slices.Concat(m.members[own+1:], m.members[:own])
}

// overlay returns this rank's overlay peers: the remote ones among the members 1, 2, 4... places on.
// With a connection to each, every member can pass news to every other, even past dead ones.
func (m *rankMap) overlay() (ranks []int) {
	own, _ := slices.BinarySearch(m.members, m.rank)
	for distance := 1; distance < len(m.members); distance *= 2 {
		if rank := m.members[(own+distance)%len(m.members)]; !m.IsLocal(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// isAlwaysConnected reports whether a rank is local or an overlay peer.
func (m *rankMap) isAlwaysConnected(rank int) bool {
	return m.IsLocal(rank) || slices.Contains(m.overlay(), rank)
}

// connectOverlay starts to connect to the overlay peers.
func (m *rankMap) connectOverlay() {
	for _, rank := range m.overlay() {
		m.mesh.Connect(m.worldRanks[rank])
	}
}
