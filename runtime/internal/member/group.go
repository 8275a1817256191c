package member

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// departure is a rank that will take part in no further call.
type departure struct {
	rank int
	err  *fault.Error
	// told is true if the rank sent err, which then names its own call.
	told bool
}

// Group is one rank's view of one communicator.
type Group struct {
	session *Session
	id      uint64 // the same on all members, and on no other group of theirs
	rank    int
	peers   []int // by rank
	// JobTimeout is how long a call may wait in all, or 0. It is set before the first call.
	JobTimeout time.Duration

	segment  shm.Segment   // this rank's
	segments []shm.Segment // all ranks', each with a reference to its block
	statuses []*shm.Status
	own      *shm.Status

	// alarm is set after failure or departures, so calls need no lock until then.
	alarm atomic.Bool

	// telling is held until a failure has been passed on, which Close must not cut short.
	telling sync.Mutex

	mu         sync.Mutex
	failure    *fault.Error
	departures []departure // in the order heard
	attached   bool        // the status pages may be touched
	closed     bool

	// The collective in progress. Only the goroutine that runs it uses these.
	ctx context.Context
	sig *plan.Signature
}

// Open starts a group of some of g's ranks, this one among them. It hears their
// notices from now on. Attach, Discard or Close must follow.
func (g *Group) Open(name uint64, ranks []int) *Group {
	peers := make([]int, len(ranks))
	for i, rank := range ranks {
		peers[i] = g.peers[rank]
	}
	child := g.session.open(plan.Digest(g.id, name), slices.Index(ranks, g.rank), peers)
	child.JobTimeout = g.JobTimeout
	return child
}

// Renounce tells g's ranks that this one will never use the group of that name.
func (g *Group) Renounce(name uint64) {
	g.session.tell(g.peers, notice{Group: plan.Digest(g.id, name), Closed: true})
}

// Reserve takes this rank's segment from the pool, and lends it to the members.
func (g *Group) Reserve(l *shm.Layout) (_ shm.Segment, err error) {
	if g.segment, err = g.session.take(l); err != nil {
		return shm.Segment{}, err
	}
	return g.segment, g.lend(g.segment.Block, true)
}

// Attach takes over a reference to each rank's segment. Calls may follow.
func (g *Group) Attach(segments []shm.Segment) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.segments, g.attached = segments, true
	for _, s := range segments {
		g.statuses = append(g.statuses, s.Status())
	}
	g.own = g.statuses[g.rank]
}

// Segments returns each rank's segment. They stay mapped until Close.
func (g *Group) Segments() []shm.Segment { return g.segments }

// hear takes a peer's notice. One that says nothing stands for the end of its connection.
func (g *Group) hear(peer int, n notice) {
	rank := slices.Index(g.peers, peer)
	d := departure{rank: rank, err: n.Failed, told: n.Failed != nil}
	switch {
	case rank < 0:
		return
	case n.Closed:
		d.err = fault.New(errcode.RankFailed, "rank %d closed its communicator", rank).Blaming(rank)
	case !d.told:
		d.err = fault.New(errcode.RankFailed, "rank %d exited", rank).Blaming(rank)
	}
	g.mu.Lock()
	g.departures = append(g.departures, d)
	g.mu.Unlock()
	g.alarm.Store(true)
	g.ring()
}

func (g *Group) ring() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.attached {
		g.own.RingAll()
	}
}

// Fail fails the communicator on all ranks and interrupts the calls in progress.
// It returns the first error that it was given. It is safe from any goroutine.
func (g *Group) Fail(err *fault.Error) *fault.Error {
	g.telling.Lock()
	defer g.telling.Unlock()
	g.mu.Lock()
	if g.failure != nil {
		defer g.mu.Unlock()
		return g.failure
	}
	g.failure = err
	g.alarm.Store(true)
	if g.attached {
		g.own.SetFailed()
		g.own.RingAll()
	}
	closed := g.closed
	g.mu.Unlock()
	if !closed {
		g.session.tell(g.peers, notice{Group: g.id, Failed: brief(err)})
	}
	return err
}

// brief cuts an error's text to what a socket takes at once, so that it is sent even if the process exits.
func brief(err *fault.Error) *fault.Error {
	const most = 4000
	if len(err.Message) <= most {
		return err
	}
	cut := *err
	cut.Message = strings.ToValidUTF8(err.Message[:most], "") + "..."
	return &cut
}

// Alarmed reports whether any rank has failed or left. It is safe from any goroutine.
func (g *Group) Alarmed() bool { return g.alarm.Load() }

// Failure returns the error that Fail kept, or nil. It is safe from any goroutine, and cheap while all is well.
func (g *Group) Failure() *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure
}

// Close leaves the group. No call may be in progress.
func (g *Group) Close() {
	g.telling.Lock()
	defer g.telling.Unlock()
	g.mu.Lock()
	g.attached, g.closed = false, true
	g.mu.Unlock()
	for _, s := range g.segments {
		s.Leave(g.rank)
		s.Release()
	}
	g.session.tell(g.peers, notice{Group: g.id, Closed: true})
	g.session.drop(g, true)
}

// Discard ends a group that no member will attach.
func (g *Group) Discard() { g.session.drop(g, false) }

// Trouble returns the error that has failed the communicator on any rank, or nil.
// It is safe from any goroutine, and cheap while all is well.
func (g *Group) Trouble() *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.departures, func(d departure) bool { return d.told }); g.failure == nil && i >= 0 {
		return g.departures[i].err
	}
	return g.failure
}

// Departed returns why a rank will send nothing more, or nil. All that it sent
// before can still be read. It is safe from any goroutine, and cheap while all is well.
func (g *Group) Departed(rank int) *fault.Error {
	if !g.alarm.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.departures, func(d departure) bool { return d.rank == rank }); i >= 0 {
		return g.departures[i].err
	}
	return nil
}
