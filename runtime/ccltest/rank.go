package ccltest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// faultyRank injects one rank's faults. It is safe from any goroutine once init is over.
type faultyRank struct {
	injector   *injector
	rank       int
	transports transport.Transports
	control    transport.Control // of any of them

	stalled sync.RWMutex // held while the rank is to seem stopped
	killed  atomic.Bool
	side    atomic.Pointer[[]int] // the ranks of a Partition that this rank has reached

	mu      sync.Mutex
	steps   int
	lastSeq map[uint64]uint32 // of the last step, by transport.Config.Communicator
	closers []func()          // for the connections and the listener
}

// restartCalls is for a communicator that is made or shrunk, and so numbers its calls afresh.
func (r *faultyRank) restartCalls(communicator uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.lastSeq, communicator)
}

func (r *faultyRank) closeWhenKilled(f func()) {
	r.mu.Lock()
	r.closers = append(r.closers, f)
	r.mu.Unlock()
	if r.killed.Load() {
		f()
	}
}

// countStep returns the number of the step that a call is. A call that is redone after a recovery is no new step.
func (r *faultyRank) countStep(communicator uint64, seq uint32) (step int, isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNew = r.lastSeq[communicator] != seq
	if isNew {
		r.lastSeq[communicator] = seq
		r.steps++
	}
	return r.steps, isNew
}

func (r *faultyRank) stepsBegun() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.steps
}

// enter runs as the rank begins a collective of the communicator or view that config describes.
func (r *faultyRank) enter(ctx context.Context, config *transport.Config, sig *plan.Signature) {
	if sig.Collective() == tuning.Split {
		return
	}
	step, isNew := r.countStep(config.Communicator, sig.Seq())
	for _, f := range r.injector.faults {
		switch {
		case f.kind == partition && step >= f.step:
			r.partition(ctx, config, f.ranks)
		case !isNew || step != f.step || f.ranks[0] != r.rank:
		case f.kind == kill:
			r.kill()
		case f.kind == stall:
			r.stall(f.lasts)
		case f.kind == delay:
			time.Sleep(f.lasts)
		}
	}
}

// kill fails the rank's communicators and ends its connections without a message, as the exit of its process would.
func (r *faultyRank) kill() {
	r.killed.Store(true)
	r.control.Fail(errcode.Aborted, "has been killed by a test")
	// The process lives on, so the local peers need this as proof that the rank will not act again.
	if pages, ok := transport.Ability[transport.VotePages](r.transports); ok {
		pages.VotePage(r.rank).Left.Store(1)
	}
	r.mu.Lock()
	closers := r.closers
	r.mu.Unlock()
	for _, f := range closers {
		f()
	}
	for peer := range r.injector.ranks {
		r.transports.PeerGone(peer, transport.Fenced) // That ends the data sockets.
	}
}

// stall blocks the rank's control connections, and with them its heartbeat.
func (r *faultyRank) stall(d time.Duration) {
	r.stalled.Lock()
	defer r.stalled.Unlock()
	if d > 0 {
		time.Sleep(d)
		return
	}
	r.injector.markDone()
	<-r.injector.allDone
}

func (r *faultyRank) awaitRunning() {
	r.stalled.RLock()
	defer r.stalled.RUnlock()
}

func (r *faultyRank) isCutOffFrom(peer int) bool {
	side := r.side.Load()
	return side != nil && slices.Contains(*side, peer) != slices.Contains(*side, r.rank)
}

// partition cuts the control connections across. It also keeps the ranks
// of one side out of a call that spans both, until they have lost the other side.
func (r *faultyRank) partition(ctx context.Context, config *transport.Config, side []int) {
	r.side.Store(&side)
	across := slices.DeleteFunc(slices.Clone(config.Others), func(rank int) bool { return !r.isCutOffFrom(config.WorldRanks[rank]) })
	if len(across) == 0 || !slices.Contains(side, r.rank) {
		return
	}
	owner := config.Owner
	lost := func(rank int) bool { return owner.PeerExit(rank) != nil }
	for !slices.ContainsFunc(across, lost) && owner.AsyncError() == nil && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}
