package membership

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Endpoints takes a group's endpoints through their setup, and keeps other goroutines from touching them outside their lifetime.
type Endpoints struct {
	group *Group
	all   transport.Endpoints

	// A goroutine that is in a call of the group may read pages and own without the lock.
	mu       sync.Mutex
	attached bool // the status pages and the doorbells may be touched
	closed   bool
	pages    []transport.Status // by rank; nil except at this rank and its local peers
	own      transport.OwnStatus
}

// open lets peers connect as soon as they know of the group.
func (e *Endpoints) open(g *Group, c *groupConfig) {
	e.group = g
	e.all = g.session.transports.Open(transport.Config{
		ID: g.id, Communicator: c.comm, IsView: g.isView, FromSplit: c.fromSplit, Rank: g.rank, WorldRanks: g.worldRanks,
		// However many communicators are split from it, the one from init cannot run out of memory in a call.
		ReservesAll: c.comm == worldID,
		Others:      slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return rank == g.rank }), Owner: g,
	})
}

// Reserve acquires this rank's buffers, and returns the address that the other members need for Attach.
// maxLocal is as for transport.Endpoint.
func (e *Endpoints) Reserve(maxLocal int) (address []byte, err error) { return e.all.Reserve(maxLocal) }

// Attach follows Reserve, and is given each member's address. Calls may follow.
func (e *Endpoints) Attach(ctx context.Context, addressOf func(rank int) []byte) error {
	if err := e.attach(ctx, addressOf); err != nil {
		return err
	}
	if !e.group.isView { // A view has no failure to relay.
		e.group.connectOverlay()
	}
	return nil
}

// AttachWorld is Attach for the group of all ranks, which needs no addresses. AwaitOverlay must follow.
func (e *Endpoints) AttachWorld(ctx context.Context) error {
	return e.attach(ctx, func(int) []byte { return nil })
}

// AwaitOverlay connects the group of all ranks to its overlay peers. It returns one that it cannot reach, and why.
func (e *Endpoints) AwaitOverlay(ctx context.Context) (rank int, err error) {
	return e.group.mesh.AwaitConnected(ctx, e.group.overlay())
}

func (e *Endpoints) attach(ctx context.Context, addressOf func(rank int) []byte) error {
	g := e.group
	err := e.all.Attach(ctx, addressOf)
	if lost, ok := errors.AsType[*transport.Lost](err); ok {
		if exit := g.PeerExit(lost.Peer); exit != nil {
			return fault.New(errcode.RankFailed, "%w", exit).Blaming(lost.Peer)
		}
		return diagnose.Blame{Ranks: []int{lost.Peer}, Omission: diagnose.NoAnswer}.ContextError(ctx, g.rank)
	}
	if err != nil {
		return err
	}
	pages := e.statusPages()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pages = make([]transport.Status, len(g.worldRanks))
	for _, rank := range g.members {
		e.pages[rank] = pages.Status(rank)
	}
	e.own, e.attached = pages.OwnStatus(), true
	return nil
}

// statusPages never returns nil. See Start.
func (e *Endpoints) statusPages() transport.StatusPages {
	pages, _ := transport.Ability[transport.StatusPages](e.all)
	return pages
}

// whileAttached runs f, which may read the status pages, unless the group has yet to be attached or has been closed.
// It reports whether the group has been closed. f must not use the group's failures.
func (e *Endpoints) whileAttached(f func()) (isClosed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.attached {
		f()
	}
	return e.closed
}

func (e *Endpoints) markClosed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.attached, e.closed = false, true
}

// wake reads e.all only under the lock, because a transport may call it while open is still setting that.
func (e *Endpoints) wake() { e.whileAttached(func() { e.all.Wake() }) }

// setFailed shows this rank's failure to its local peers, and wakes the rank.
func (e *Endpoints) setFailed() {
	e.whileAttached(func() {
		e.own.SetFailed()
		e.all.Wake()
	})
}

// Links returns an attached group's links on a channel. It is called once for each channel.
func (e *Endpoints) Links(c transport.Channel, counters *observe.LinkCounters) transport.Set {
	return e.all.Links(c, counters)
}

// PeerMemory returns an attached group's direct access to its members' buffers, or nil if not all are local.
func (e *Endpoints) PeerMemory() transport.PeerMemory {
	if e.group.hasRemote {
		return nil
	}
	memory, _ := transport.Ability[transport.PeerMemory](e.all)
	return memory
}

// closeQuietly reports whether the notice of the group's close may be held back. The peers
// of a group that was never attached have only the notice to tell them that they can free its memory.
func (e *Endpoints) closeQuietly() (quietly bool) {
	e.whileAttached(func() { quietly = e.all.CloseQuietly() })
	return quietly
}

// isQuietlyClosedBy reports whether the endpoints show that a local peer has closed the group without having failed.
func (e *Endpoints) isQuietlyClosedBy(rank int) (isClosed bool) {
	e.whileAttached(func() {
		isClosed = !slices.Contains(e.all.MayBeOpen(), e.group.worldRanks[rank]) && !e.pages[rank].Failed()
	})
	return isClosed
}

// keepIdle sets a failed view's healthy connections aside for the next.
func (e *Endpoints) keepIdle() {
	if r, ok := transport.Ability[transport.Reuser](e.all); ok {
		r.KeepIdle()
	}
}

// offerIdle describes the connections that have been set aside, by world rank.
func (e *Endpoints) offerIdle() map[int][]byte {
	if r, ok := transport.Ability[transport.Reuser](e.all); ok {
		return r.OfferIdle()
	}
	return nil
}

// adoptIdle is given what each peer has offered this rank, by world rank.
func (e *Endpoints) adoptIdle(offers map[int][]byte) {
	if r, ok := transport.Ability[transport.Reuser](e.all); ok {
		r.AdoptIdle(offers)
	}
}
