package membership

import (
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// This file tells a silent peer from a rank that has itself stopped receiving. To such a rank
// all others look silent, and what it sends may still arrive, so it must not accuse them.

// machinesTried is how many other machines must be silent to a new connection before a rank counts as cut off.
const machinesTried = 4

func (s *Session) isElsewhere(peer int) bool { return s.mesh.Machine(peer) != s.mesh.Machine(s.rank) }

func (g *Group) isElsewhere(rank int) bool { return g.session.isElsewhere(g.peers[rank]) }

// ranksHere returns the members on this rank's machine.
func (g *Group) ranksHere() []int { return slices.DeleteFunc(slices.Clone(g.members), g.isElsewhere) }

func (s *Session) noteSignOfLife(peer int) {
	if s.isElsewhere(peer) {
		s.watch.heardElsewhere.Store(int64(s.watch.now()))
	}
}

// oneOnEachOtherMachine returns a member of each, among those that this rank has not given up on.
func (s *Session) oneOnEachOtherMachine() (peers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := map[int]bool{}
	for peer := range s.gone {
		if s.isElsewhere(peer) && s.gone[peer] == nil && !seen[s.mesh.Machine(peer)] {
			seen[s.mesh.Machine(peer)] = true
			peers = append(peers, peer)
		}
	}
	return peers
}

func (s *Session) otherMachines() int { return len(s.oneOnEachOtherMachine()) }

// isCutOff reports whether no other machine has given a sign of life since a time, even when dialled.
func (s *Session) isCutOff(since time.Duration) bool {
	silent := func() bool { return time.Duration(s.watch.heardElsewhere.Load()) < since }
	if !silent() {
		return false
	}
	peers := s.oneOnEachOtherMachine()
	tried := min(len(peers), machinesTried)
	var dials sync.WaitGroup
	for i := range tried {
		dials.Go(func() { s.mesh.Probe(peers[i*len(peers)/tried], s.pings.stretch(answerGrace)) })
	}
	dials.Wait()
	return silent()
}

// machineHasQuorum reports whether the members on this machine might go on alone.
func (s *Session) machineHasQuorum() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	here, all, lowest := 0, 0, false
	for peer, out := range s.out {
		if _, exited := s.exits[peer]; out || exited {
			continue
		}
		if !s.isElsewhere(peer) {
			here++
			lowest = lowest || all == 0
		}
		all++
	}
	return 2*here > all || 2*here == all && lowest
}

// doomCutOff ends a rank that can reach no other machine, and so no quorum.
// One other machine may as well have failed as this one. Several are far less likely to.
func (s *Session) doomCutOff() {
	several := s.otherMachines() > 1
	s.mu.Lock()
	s.cutOff, s.cutOffFromSeveral = true, several
	s.mu.Unlock()
	s.doom(errcode.NoQuorum)
}
