package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// exitGrace is how long a process may take to exit once its sockets have closed.
const exitGrace = 200 * time.Millisecond

// silence is why a peer that may still be running counts as gone, worded to follow its name.
type silence string

func (s silence) Error() string { return string(s) }

const (
	errEvicted    = silence("was evicted by the other ranks")
	errSilentPath = silence("does not answer on this path")
)

func isSilence(cause error) bool { return errors.As(cause, new(silence)) }

// ballot drives the session's vote on who is a member.
type ballot struct {
	session *Session
	origin  time.Time

	mu       sync.Mutex // taken before the session's
	node     *consensus.Node
	page     *transport.VotePage // nil once the session has ended
	timer    *time.Timer
	lastVote uint64 // once the session has ended
	epoch    uint64 // the last that has been carried out
}

func (b *ballot) open(s *Session, page *transport.VotePage) {
	b.session, b.origin, b.page = s, time.Now(), page
	b.node = consensus.New(consensus.Config{
		Self: s.rank, Size: s.mesh.Size(), Resend: time.Duration(tuning.VoteResend.Value()),
		Retries: retryDelays(tuning.NodeRetries.Value(), tuning.NodeRetryPause.Value()),
	})
	b.timer = time.AfterFunc(time.Hour, func() { b.do(func(*consensus.Node) {}) })
}

// close ends this rank's voting for good, and returns the last epoch that it voted on.
func (b *ballot) close() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.page != nil {
		b.timer.Stop()
		b.page.Left.Store(1)
		b.lastVote, b.page = b.page.Vote.Load(), nil
	}
	return b.lastVote
}

func (b *ballot) setPatience(d time.Duration) { b.do(func(n *consensus.Node) { n.SetPatience(d) }) }

// do gives the node an input, and carries out what follows.
func (b *ballot) do(input func(*consensus.Node)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.page == nil {
		return
	}
	s, now := b.session, time.Since(b.origin)
	input(b.node)
	out := b.node.Advance(now)
	if out.Vote != 0 {
		b.page.Vote.Store(out.Vote)
	}
	for _, e := range out.Send {
		s.reach(e.To).post(notice{Vote: &e.Message})
	}
	if b.timer.Stop(); out.Wake != 0 {
		b.timer.Reset(out.Wake - now)
	}
	switch b.node.Fate() {
	case consensus.Evicted:
		s.doom(errcode.RankFailed)
	case consensus.NoQuorum:
		s.doom(errcode.NoQuorum)
	case consensus.Member:
		if b.epoch != b.node.Epoch() {
			b.epoch = b.node.Epoch()
			s.enact(b.epoch, b.node.Members())
		}
	}
}

// accuse gives up on a peer that may still be running, and has the members vote.
func (s *Session) accuse(peer int, why silence) {
	s.lose(peer, why)
	s.ballot.do(func(n *consensus.Node) {
		n.Accuse(peer)
		n.Want()
	})
}

// testify hands the vote what is known of a peer that has gone. proof is its last vote, if it will never act again.
func (s *Session) testify(peer int, proof *uint64) {
	s.ballot.do(func(n *consensus.Node) {
		if proof != nil {
			n.Exited(peer, *proof)
		} else {
			n.Accuse(peer)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if proof != nil {
		s.exits[peer] = *proof
	}
	s.stir()
}

func (s *Session) hearExits(exits map[int]uint64) {
	for peer, last := range exits {
		s.mu.Lock()
		_, known := s.exits[peer]
		s.mu.Unlock()
		if !known && s.mesh.IsRemote(peer) {
			s.testify(peer, &last)
		}
	}
}

// awaitTermination follows the end of a neighbour's connection. It waits for proof that the neighbour will never act again.
func (s *Session) awaitTermination(peer int, exited <-chan struct{}) {
	page := s.votePages.VotePage(peer)
	if page == nil {
		return // Init has failed.
	}
	// A closed socket proves no exit.
	if page.Left.Load() == 0 {
		select {
		case <-exited:
		case <-s.running.Done():
			return
		case <-time.After(exitGrace):
			if s.testify(peer, nil); !awaitEither(s.running, exited) {
				return
			}
		}
	}
	last := page.Vote.Load()
	s.testify(peer, &last)
	s.transports.PeerGone(peer, transport.Terminated)
}

func awaitEither(ctx context.Context, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// enact drops the peers that a membership leaves out. It needs the ballot's lock.
func (s *Session) enact(epoch uint64, members []int) {
	var dropped []int
	s.mu.Lock()
	for peer, out := range s.out {
		if _, member := slices.BinarySearch(members, peer); !member && !out {
			s.out[peer], dropped = true, append(dropped, peer)
			s.mesh.Evict(peer)
		}
	}
	s.epoch = epoch
	s.mu.Unlock()
	for _, peer := range dropped {
		s.lose(peer, errEvicted)
		s.tell([]int{peer}, notice{Evicted: true})
		s.mesh.Disconnect(peer)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stir()
}

// doom fails all this rank's groups, now and to come, and tells nobody.
func (s *Session) doom(code errcode.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fate == nil {
		s.fate = &code
		for _, g := range s.groups {
			g.FailLocally(g.doomed(code))
		}
		s.stir()
	}
}

func (s *Session) isDoomed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fate != nil
}

// doomed needs the session's lock.
func (g *Group) doomed(code errcode.Code) *fault.Error {
	if code != errcode.NoQuorum {
		return fault.New(code, "rank %d %v", g.rank, errEvicted).Blaming(g.rank)
	}
	s := g.session
	if s.cutOffFromSeveral {
		return fault.New(code, "rank %d hears from no other host, so its own, %s, is cut off; the job may be going on without it",
			g.rank, s.settings.Load().Hosts[s.rank]).Blaming(g.ranksHere()...)
	}
	var lost []int
	for rank, peer := range g.peers {
		if s.gone[peer] != nil || s.cutOff && s.isElsewhere(peer) {
			lost = append(lost, rank)
		}
	}
	err := fault.New(code, "rank %d is cut off from half the job or more, which may be going on without it", g.rank)
	if len(lost) == 0 {
		return err.Blaming(g.rank) // all that it has lost are in other communicators
	}
	err.Message += "; it has lost " + fault.FormatRanks(lost)
	return err.Blaming(lost...)
}
