package membership

import (
	"fmt"
	"maps"
	"slices"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// This file follows the wait-for graph, so that a timeout names the cause and not the ranks that wait for it.
// Each rank knows its own edges, in all its communicators, and gives them to whoever pings it.

// SetAwaited publishes the ranks that a channel's calls have long been waiting for, or nil. It takes over the slice.
func (g *Group) SetAwaited(c transport.Channel, ranks []int) {
	if len(ranks) > 0 {
		published := ranks // only this branch allocates
		g.awaited[c].Store(&published)
	} else if g.awaited[c].Load() != nil {
		g.awaited[c].Store(nil)
	}
}

// SetCallerWaits comes before any collective. A started call that nobody waits for is not what holds its rank up.
func (g *Group) SetCallerWaits(f func() bool) { g.callerWaits = f }

// awaited returns the peers that any call of this rank is waiting for.
func (s *Session) awaited() (peers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		for c := range g.awaited {
			if ranks := g.awaited[c].Load(); ranks != nil {
				peers = append(peers, g.WorldRanksOf(*ranks)...)
			}
		}
	}
	return peers
}

// pingAll returns, for each of the peers that answers, whom it is waiting for. A failure cuts it short.
func (g *Group) pingAll(peers []int) map[int][]int {
	s, pending, answers := g.session, map[int]chan pong{}, map[int][]int{}
	for _, peer := range peers {
		pending[peer] = make(chan pong, 1)
		defer s.pings.end(s.pings.send(s.reach(peer), pending[peer]), nil)
	}
	g.awaitAnswers(func() int {
		for peer, result := range pending {
			if len(result) > 0 {
				answers[peer] = (<-result).awaits
				delete(pending, peer)
			} else if s.isGone(peer) {
				delete(pending, peer)
			}
		}
		return len(pending)
	})
	return answers
}

// waitGraph has, for each peer that has been asked, those that it waits for. One that did not answer waits for none.
type waitGraph map[int][]int

// explore asks the given peers, then those that they wait for, and so on.
func (g *Group) explore(peers []int) waitGraph {
	graph, self := waitGraph{}, g.session.rank
	for len(peers) > 0 && g.AsyncError() == nil {
		answers, next := g.pingAll(peers), map[int]bool{}
		for _, peer := range peers {
			graph[peer] = answers[peer]
		}
		for _, awaited := range answers {
			for _, peer := range awaited {
				if _, asked := graph[peer]; !asked && peer != self && peer >= 0 && peer < g.session.mesh.Size() {
					next[peer] = true
				}
			}
		}
		peers = slices.Collect(maps.Keys(next))
	}
	return graph
}

// ends returns the peers that wait for nobody and that a peer waits for, directly or not. It may be one itself.
func (graph waitGraph) ends(peer int) (ends []int) {
	seen := map[int]bool{peer: true}
	for queue := []int{peer}; len(queue) > 0; queue = queue[1:] {
		awaited, asked := graph[queue[0]]
		if asked && len(awaited) == 0 {
			ends = append(ends, queue[0])
		}
		for _, next := range awaited {
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return ends
}

// Trace replaces each blamed rank that is itself waiting by the ranks that hold it up. A rank stays blamed if
// it waits for one outside the communicator, or if all the waits end in a deadlock. If no other host
// can be reached, this rank's own is blamed. Trace is safe from any goroutine.
func (g *Group) Trace(b Blame) Blame {
	others := slices.DeleteFunc(slices.Clone(b.Ranks), func(rank int) bool { return rank == g.rank })
	if len(others) == 0 {
		return b
	}
	began := g.session.watch.now()
	graph := g.explore(g.WorldRanksOf(others))
	if slices.ContainsFunc(others, g.isElsewhere) && g.session.otherMachines() > 1 && g.session.isCutOff(began) {
		return Blame{Ranks: g.ranksHere(), What: "heard from no other host", Guessed: true}
	}

	var blamed, waiting []int
	note := ""
	for _, rank := range others {
		ends := graph.ends(g.peers[rank])
		if !slices.Contains(ends, g.peers[rank]) {
			waiting = append(waiting, rank)
		}
		for _, end := range ends {
			if member := g.rankOf(end); member >= 0 {
				blamed = append(blamed, member)
			} else {
				blamed = append(blamed, rank)
				note = fmt.Sprintf("; rank %d is waiting for rank %d of the job, which is not in this communicator", rank, end)
			}
		}
	}
	if len(blamed) == 0 || len(waiting) == 0 {
		return b
	}
	slices.Sort(blamed)
	if note == "" {
		return Blame{Ranks: slices.Compact(blamed), What: b.What, Note: fmt.Sprintf("; that also holds up %s", fault.FormatRanks(waiting))}
	}
	return Blame{Ranks: slices.Compact(blamed), What: b.What, Note: note, Guessed: true}
}
