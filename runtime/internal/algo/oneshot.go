package algo

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the algorithms in which data goes straight to the rank that needs it.

func oneShotAllReduce(b *builder, _ Request) {
	b.AllPingPong = true
	b.copy(b.in(0), b.others(plan.PingPong, 0)...)
	b.reduce(b.contributions(plan.PingPong, 0), b.out(0))
}

// scatterUnits sends unit i of the input to member i, for each other member.
func (b *builder) scatterUnits(via plan.Place) {
	for d := 1; d < b.size(); d++ {
		member := b.index(d)
		b.copy(b.in(member), b.at(via, member, member))
	}
}

// gatherUnits receives unit i of the output from member i, for each other member.
func (b *builder) gatherUnits(via plan.Place) {
	for d := 1; d < b.size(); d++ {
		member := b.index(-d)
		b.copy(b.at(via, member, member), b.out(member))
	}
}

func twoShotAllReduce(b *builder, _ Request) {
	b.Chunks = b.size()
	b.AllPingPong = true
	b.scatterUnits(plan.PingPong)
	b.step(1, b.contributions(plan.PingPong, b.self), b.outAnd(b.self, b.others(plan.PingPong, b.self)))
	b.gatherUnits(plan.PingPong)
}

func oneShotReduceScatter(b *builder, _ Request) {
	b.AllPingPong = true
	b.scatterUnits(plan.PingPong)
	b.reduce(b.contributions(plan.PingPong, b.self), b.out(b.self))
}

func oneShotAllGather(b *builder, _ Request) {
	// Among many ranks, Peer messages are faster, since a transport may keep one copy for all their receivers.
	via := plan.Peer
	if b.size() < int(tuning.MulticastRanks) {
		via, b.AllPingPong = plan.PingPong, true
	}
	b.copy(b.in(b.self), b.outAnd(b.self, b.others(via, b.self))...)
	b.gatherUnits(via)
}

func oneShotAllToAll(b *builder, _ Request) {
	b.AllPingPong = true
	b.scatterUnits(plan.PingPong)
	b.keepOwn()
	b.gatherUnits(plan.PingPong)
}

// pairwiseAllToAll has two ranks exchange blocks in the round whose number is the sum of theirs, modulo the size.
func pairwiseAllToAll(b *builder, _ Request) {
	n := b.size()
	b.AllPingPong = true
	for round := range n {
		partner := (round - b.self + n) % n
		if partner == b.self {
			b.keepOwn()
		} else {
			b.copy(b.in(partner), b.at(plan.PingPong, partner, partner))
			b.copy(b.at(plan.PingPong, partner, partner), b.out(partner))
		}
	}
}

func oneShotBroadcast(b *builder, r Request) {
	if b.self == r.Root {
		b.copy(b.in(0), b.others(plan.Peer, 0)...)
	} else {
		b.copy(b.peer(r.Root, 0), b.out(0))
	}
}

func oneShotReduce(b *builder, r Request) {
	if b.self == r.Root {
		b.reduce(b.contributions(plan.Peer, 0), b.out(0))
	} else {
		b.copy(b.in(0), b.peer(r.Root, 0))
	}
}

func twoShotReduce(b *builder, r Request) {
	b.Chunks = b.size()
	b.scatterUnits(plan.PingPong)
	if b.self == r.Root {
		b.reduce(b.contributions(plan.PingPong, b.self), b.out(b.self))
		b.gatherUnits(plan.Peer)
	} else {
		b.reduce(b.contributions(plan.PingPong, b.self), b.peer(r.Root, b.self))
	}
}

func gather(b *builder, r Request) {
	if b.self == r.Root {
		b.keepOwn()
		b.gatherUnits(plan.Peer)
	} else {
		b.copy(b.in(b.self), b.peer(r.Root, b.self))
	}
}

func scatter(b *builder, r Request) {
	if b.self == r.Root {
		b.scatterUnits(plan.Peer)
		b.keepOwn()
	} else {
		b.copy(b.peer(r.Root, b.self), b.out(b.self))
	}
}
