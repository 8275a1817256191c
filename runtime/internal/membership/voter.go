package membership

import (
	"maps"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// exitGrace is how long a process may take to exit once its sockets have closed.
const exitGrace = 200 * time.Millisecond

// goodbye ends its sender's session. It gives a remote peer the proof that a local one reads from the vote page.
type goodbye struct {
	LastVote uint64 `json:"vote"`
	// Exits has the last votes of other ranks that will never act again. The sender may be the last that knows them.
	Exits map[int]uint64 `json:"exits,omitempty"`
}

// voter drives a session's part in the consensus on who is a member.
type voter struct {
	session *Session
	pages   transport.VotePages

	mu    sync.Mutex
	node  *consensus.Node
	page  *transport.VotePage // this rank's; nil once the session has ended
	timer *time.Timer
	epoch uint64         // the last that has been carried out
	exits map[int]uint64 // the last votes of the peers that will never act again
}

func (v *voter) init(s *Session) {
	v.session, v.exits = s, map[int]uint64{}
	v.pages, _ = transport.Ability[transport.VotePages](s.transports)
	v.page = v.pages.VotePage(s.rank)
	pause := tuning.NodeRetryPause.Duration()
	v.node = consensus.New(consensus.Config{
		Self: s.rank, Size: s.mesh.Size(), Resend: tuning.VoteResend.Duration(),
		Retries: backoff.Policy{First: pause, Max: 64 * pause}.Jittered(int(tuning.NodeRetries.Value())),
	})
	v.timer = time.AfterFunc(time.Hour, func() { v.do(func(*consensus.Node) {}) })
}

// do gives the node an input, and carries out what follows.
func (v *voter) do(input func(*consensus.Node)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.page == nil {
		return
	}
	s := v.session
	now := s.now()
	input(v.node)
	out := v.node.Advance(now)
	if out.Vote != 0 {
		v.page.Vote.Store(out.Vote)
	}
	for _, e := range out.Send {
		s.topic.Post(e.To, message{Vote: &e.Message})
	}
	v.timer.Stop()
	if out.Wake != 0 {
		v.timer.Reset(out.Wake - now)
	}
	switch v.node.Status() {
	case consensus.Evicted:
		s.exclude(evicted)
	case consensus.NoQuorum:
		s.exclude(noQuorum(false))
	case consensus.Member:
		if v.epoch != v.node.Epoch() {
			v.epoch = v.node.Epoch()
			s.enterEpoch(v.epoch, v.node.Members())
		}
	}
}

// suspect records that a lost peer is not proven to have exited. It starts no vote.
func (v *voter) suspect(peer int) {
	v.addEvidence(func(n *consensus.Node) { n.Suspect(peer) })
}

// exited records the proof that a peer will never act again. It starts no vote.
func (v *voter) exited(peer int, lastVote uint64) {
	v.session.heartbeat.uncount(peer)
	v.addEvidence(func(n *consensus.Node) {
		v.exits[peer] = lastVote
		n.Exited(peer, lastVote)
	})
}

// addEvidence is do, and then wakes the recovery rounds. One that is waiting for the evidence requests a vote on it.
func (v *voter) addEvidence(input func(*consensus.Node)) {
	v.do(input)
	v.session.mu.Lock()
	defer v.session.mu.Unlock()
	v.session.signalChange()
}

func (v *voter) receiveGoodbye(peer int, m *goodbye) {
	v.exited(peer, m.LastVote)
	for other, lastVote := range m.Exits {
		v.mu.Lock()
		_, known := v.exits[other]
		v.mu.Unlock()
		if !known && v.session.mesh.IsRemote(other) {
			v.exited(other, lastVote)
		}
	}
}

// awaitExit follows the end of a local peer's connection, which by itself proves nothing.
// It waits for proof that the peer will never act again, and reports whether it has got that.
func (v *voter) awaitExit(peer int, exited <-chan struct{}) bool {
	page := v.pages.VotePage(peer)
	if page == nil {
		return false // Init has failed.
	}
	grace := time.After(exitGrace)
	for proven := page.Left.Load() != 0; !proven; {
		select {
		case <-exited:
			proven = true
		case <-grace:
			v.suspect(peer)
		case <-v.session.mesh.Context().Done():
			return false
		}
	}
	v.exited(peer, page.Vote.Load())
	return true
}

// close ends this rank's voting for good, and returns the proof of that.
func (v *voter) close(withExits bool) *goodbye {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.timer.Stop()
	v.page.Left.Store(1)
	m := &goodbye{LastVote: v.page.Vote.Load()}
	v.page = nil
	if withExits {
		m.Exits = maps.Clone(v.exits)
	}
	return m
}
