package membership

import (
	"maps"
	"slices"

	"github.com/goccl/goccl/runtime/internal/transport"
)

// socketName is a spare socket as one of its ends knows it.
type socketName struct {
	Peer   int    `json:"peer"`
	Index  int    `json:"index,omitempty"`
	Origin uint64 `json:"origin"`
}

// bequeath keeps a failed team's healthy sockets for the next.
func (g *Group) bequeath() {
	if !g.spread {
		return
	}
	spares := g.links[transport.Collectives].Bequeath(g.id)
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	for _, s := range spares {
		g.lineage.spares[socketName{g.peers[s.Rank], s.Index, s.Origin()}] = s
	}
}

func (m *mustering) spares() []socketName {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.lineage.spares))
}

// mutual returns, by peer, those of its spares that the other end has too.
func mutual(held map[int][]socketName) map[int][]socketName {
	both := map[int][]socketName{}
	for peer, names := range held {
		for _, name := range names {
			if slices.Contains(held[name.Peer], socketName{peer, name.Index, name.Origin}) {
				both[peer] = append(both[peer], name)
			}
		}
	}
	return both
}

// inherit gives a new team the named spares, and closes the rest.
func (g *Group) inherit(names []socketName) {
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	for _, name := range names {
		if s, ok := g.lineage.spares[name]; ok && g.isTeam && g.session.gone[name.Peer] == nil {
			g.links[transport.Collectives].Adopt(s, g.id)
			delete(g.lineage.spares, name)
		}
	}
	g.lineage.closeSpares()
}

func (l *lineage) closeSpares() {
	for _, s := range l.spares {
		s.Close()
	}
	clear(l.spares)
}
