package membership

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// This file takes a group's endpoints through their setup.

// openEndpoints lets peers connect as soon as they know of the group.
func (g *Group) openEndpoints(communicator uint64) {
	others := slices.DeleteFunc(slices.Clone(g.members), func(rank int) bool { return rank == g.rank })
	g.spread = slices.ContainsFunc(others, func(rank int) bool { return !g.IsLocal(rank) })
	g.endpoints = g.session.transports.Open(transport.Config{
		ID: g.id, Communicator: communicator, IsView: g.isTeam, Rank: g.rank, WorldRanks: g.peers, Peers: others, Owner: g,
	})
}

// Reserve acquires this rank's buffers, and returns the address that the other members need for Attach.
// maxLocal is as for transport.Endpoint.
func (g *Group) Reserve(maxLocal int) (address []byte, err error) {
	return g.endpoints.Reserve(maxLocal)
}

// Attach follows Reserve, and is given each member's address. Calls may follow.
func (g *Group) Attach(ctx context.Context, addressOf func(rank int) []byte) error {
	if err := g.attach(ctx, addressOf); err != nil {
		return err
	}
	if !g.isTeam { // A view has no failure to relay.
		g.connectOverlay()
	}
	return nil
}

// AttachWorld is Attach for the group of all ranks, which needs no addresses. AwaitOverlay must follow.
func (g *Group) AttachWorld(ctx context.Context) error {
	return g.attach(ctx, func(int) []byte { return nil })
}

func (g *Group) attach(ctx context.Context, addressOf func(rank int) []byte) error {
	err := g.endpoints.Attach(ctx, addressOf)
	if lost, ok := errors.AsType[*transport.Lost](err); ok {
		if exit := g.PeerExit(lost.Peer); exit != nil {
			return fault.New(errcode.RankFailed, "%w", exit).Blaming(lost.Peer)
		}
		return g.Interrupted(ctx, Blame{Ranks: []int{lost.Peer}, What: "had not answered"})
	}
	if err != nil {
		return err
	}
	pages := g.statusPages()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.statuses = make([]transport.Status, len(g.peers))
	for _, rank := range g.members {
		g.statuses[rank] = pages.Status(rank)
	}
	g.own, g.attached = pages.OwnStatus(), true
	return nil
}

// statusPages never returns nil. See Start.
func (g *Group) statusPages() transport.StatusPages {
	pages, _ := transport.Ability[transport.StatusPages](g.endpoints)
	return pages
}

// Links returns an attached group's links on a channel. It is called once for each channel.
func (g *Group) Links(c transport.Channel, counters *observe.LinkCounters) transport.Set {
	return g.endpoints.Links(c, counters)
}

// PeerMemory returns an attached group's direct access to its members' buffers, or nil if not all are local.
func (g *Group) PeerMemory() transport.PeerMemory {
	if g.spread {
		return nil
	}
	memory, _ := transport.Ability[transport.PeerMemory](g.endpoints)
	return memory
}

// Prefault does what it can of the setup of a further group of this size, such as the next view.
// It returns an error if there is no room for one.
func (g *Group) Prefault() error {
	if p, ok := transport.Ability[transport.Prefaulter](g.endpoints); ok {
		return p.Prefault()
	}
	return nil
}

// prefaultPause, for each rank, lets the others finish the call that has ended a recovery.
const prefaultPause = 4 * time.Millisecond

// PrefaultSoon is Prefault in the background.
func (g *Group) PrefaultSoon() {
	g.session.mesh.Go(func() {
		select {
		case <-time.After(prefaultPause * time.Duration(len(g.members))):
			_ = g.Prefault() // The next recovery reports a lack of memory.
		case <-g.session.running.Done():
		}
	})
}

// keepIdle sets a failed view's healthy connections aside for the next.
func (g *Group) keepIdle() {
	if r, ok := transport.Ability[transport.Reuser](g.endpoints); ok {
		r.KeepIdle()
	}
}

// offerIdle describes the connections that have been set aside, by world rank.
func (g *Group) offerIdle() map[int][]byte {
	if r, ok := transport.Ability[transport.Reuser](g.endpoints); ok {
		return r.OfferIdle()
	}
	return nil
}

// adoptIdle is given what each peer has offered this rank, by world rank.
func (g *Group) adoptIdle(offers map[int][]byte) {
	if r, ok := transport.Ability[transport.Reuser](g.endpoints); ok {
		r.AdoptIdle(offers)
	}
}
