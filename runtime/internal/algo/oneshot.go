package algo

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the algorithms in which data goes straight to the rank that needs it.

func oneShotAllReduce(b *builder, _ Request) {
	b.AllPingPong = true
	b.move(b.in(0), b.others(plan.PingPong, 0)...)
	b.step(1, b.contributions(plan.PingPong, 0), list(b.out(0)))
}

// deal sends each other member its unit.
func (b *builder) deal(via plan.Place) {
	for d := 1; d < b.size(); d++ {
		member := b.index(d)
		b.move(b.in(member), b.at(via, member, member))
	}
}

// collect takes its unit from each other member.
func (b *builder) collect(via plan.Place) {
	for d := 1; d < b.size(); d++ {
		member := b.index(-d)
		b.move(b.at(via, member, member), b.out(member))
	}
}

func twoShotAllReduce(b *builder, _ Request) {
	b.Chunks, b.AllPingPong = b.size(), true
	b.deal(plan.PingPong)
	b.step(1, b.contributions(plan.PingPong, b.self), append(list(b.out(b.self)), b.others(plan.PingPong, b.self)...))
	b.collect(plan.PingPong)
}

func oneShotReduceScatter(b *builder, _ Request) {
	b.Chunks, b.AllPingPong = b.size(), true
	b.deal(plan.PingPong)
	b.step(1, b.contributions(plan.PingPong, b.self), list(b.out(b.self)))
}

func oneShotAllGather(b *builder, _ Request) {
	b.Chunks, b.AllPingPong = b.size(), true
	b.move(b.in(b.self), append(list(b.out(b.self)), b.others(plan.PingPong, b.self)...)...)
	b.collect(plan.PingPong)
}

func oneShotAllToAll(b *builder, _ Request) {
	b.Chunks, b.AllPingPong = b.size(), true
	b.deal(plan.PingPong)
	b.move(b.in(b.self), b.out(b.self))
	b.collect(plan.PingPong)
}

// pairwiseAllToAll pairs the ranks whose numbers add up to the round's.
func pairwiseAllToAll(b *builder, _ Request) {
	n := b.size()
	b.Chunks, b.AllPingPong = n, true
	for round := range n {
		if partner := (round - b.self + n) % n; partner == b.self {
			b.move(b.in(b.self), b.out(b.self))
		} else {
			b.move(b.in(partner), b.at(plan.PingPong, partner, partner))
			b.move(b.at(plan.PingPong, partner, partner), b.out(partner))
		}
	}
}

func oneShotBroadcast(b *builder, r Request) {
	if b.self == r.Root {
		b.move(b.in(0), b.others(plan.Peer, 0)...)
	} else {
		b.move(b.at(plan.Peer, r.Root, 0), b.out(0))
	}
}

func oneShotReduce(b *builder, r Request) {
	if b.self == r.Root {
		b.step(1, b.contributions(plan.Peer, 0), list(b.out(0)))
	} else {
		b.move(b.in(0), b.at(plan.Peer, r.Root, 0))
	}
}

func twoShotReduce(b *builder, r Request) {
	b.Chunks = b.size()
	b.deal(plan.PingPong)
	if b.self == r.Root {
		b.step(1, b.contributions(plan.PingPong, b.self), list(b.out(b.self)))
		b.collect(plan.Peer)
	} else {
		b.step(1, b.contributions(plan.PingPong, b.self), list(b.at(plan.Peer, r.Root, b.self)))
	}
}

func gather(b *builder, r Request) {
	b.Chunks = b.size()
	if b.self == r.Root {
		b.move(b.in(b.self), b.out(b.self))
		b.collect(plan.Peer)
	} else {
		b.move(b.in(b.self), b.at(plan.Peer, r.Root, b.self))
	}
}

func scatter(b *builder, r Request) {
	b.Chunks = b.size()
	if b.self == r.Root {
		b.deal(plan.Peer)
		b.move(b.in(b.self), b.out(b.self))
	} else {
		b.move(b.at(plan.Peer, r.Root, b.self), b.out(b.self))
	}
}

// DirectPull is the direct all-reduce that writes to no peer. All ranks must also meet after its first step.
func DirectPull(rank, size int) *plan.Plan {
	b := newBuilder(rank, size)
	b.Chunks = size
	b.step(1, b.contributions(plan.PeerInput, rank), list(b.out(rank)))
	b.collect(plan.PeerOutput)
	return b.Plan
}

// Direct returns the plan for ranks that can reach each other's buffers, or nil
// if the collective has none. It sends nothing, so all ranks must meet before it
// and after it. Only all-reduce writes to peers, and all-to-all is not safe in place.
func Direct(c tuning.Collective, rank, size, root int) *plan.Plan {
	b := newBuilder(rank, size)
	b.Chunks = size
	//speclint:ignore a collective needs no direct plan
	switch c {
	case tuning.AllReduce:
		b.step(1, b.contributions(plan.PeerInput, rank), append(list(b.out(rank)), b.others(plan.PeerOutput, rank)...))
	case tuning.ReduceScatter:
		b.step(1, b.contributions(plan.PeerInput, rank), list(b.out(rank)))
	case tuning.AllGather:
		b.move(b.in(rank), b.out(rank))
		b.collect(plan.PeerInput)
	case tuning.AllToAll:
		b.move(b.in(rank), b.out(rank))
		for _, o := range b.others(plan.PeerInput, rank) {
			b.move(o, b.out(int(o.Rank)))
		}
	case tuning.Broadcast:
		if b.Chunks = 1; rank != root {
			b.move(b.at(plan.PeerInput, root, 0), b.out(0))
		}
	default:
		return nil
	}
	return b.Plan
}
