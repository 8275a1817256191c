package membership

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// This file tells a silent peer from a rank that has itself stopped receiving. To such a rank
// all others look silent, and what it sends may still arrive, so it must not accuse them.

// machinesTried is how many other machines must be silent to a new connection before a rank counts as cut off.
const machinesTried = 4

func (s *Session) isElsewhere(peer int) bool { return s.network != nil && s.network.Elsewhere(peer) }

func (g *Group) isElsewhere(rank int) bool { return g.session.isElsewhere(g.peers[rank]) }

// ranksHere returns the members on this rank's machine.
func (g *Group) ranksHere() []int { return slices.DeleteFunc(slices.Clone(g.members), g.isElsewhere) }

func (s *Session) noteSignOfLife(peer int) {
	if s.isElsewhere(peer) {
		s.watch.heardElsewhere.Store(int64(s.watch.now()))
	}
}

// dialProbe reports whether a peer answers on a new connection within the limit.
func (s *Session) dialProbe(peer int, limit time.Duration) bool {
	ctx, cancel := stopwatch.WithTimeout(s.running, limit, nil)
	defer cancel()
	conn, err := s.network.Dial(ctx, peer)
	if err == nil || route.Mute(err) || route.Vacant(err) {
		s.noteSignOfLife(peer) // of its kernel, at least
	}
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	var verdict route.Verdict
	if conn.Send(Hello{From: s.rank, Probe: true}) != nil || conn.Receive(&verdict) != nil {
		return false
	}
	if verdict == evicted {
		s.doom(errcode.RankFailed)
	}
	return verdict == route.Accepted && s.sabotage.hears(peer)
}

// answerProbe answers whoever would get an echo to a beat.
func (s *Session) answerProbe(conn *control.Conn, from int) {
	defer conn.Close()
	s.sabotage.awaitThaw()
	if !s.isContact(from) {
		return
	}
	s.mu.Lock()
	verdict := route.Accepted
	if s.out[from] {
		verdict = evicted
	} else if s.fate != nil || s.gone[from] != nil {
		verdict = route.Closed
	}
	s.mu.Unlock()
	_ = conn.Send(verdict) // the caller finds no answer
}

// oneOnEachOtherMachine returns a member of each, among those that this rank has not given up on.
func (s *Session) oneOnEachOtherMachine() (peers []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := map[int]bool{}
	for peer := range s.gone {
		if s.isElsewhere(peer) && s.gone[peer] == nil && !seen[s.network.Peers[peer].Machine] {
			seen[s.network.Peers[peer].Machine] = true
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
		dials.Go(func() { s.dialProbe(peers[i*len(peers)/tried], s.pings.stretch(answerGrace)) })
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
