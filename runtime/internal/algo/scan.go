package algo

import "github.com/goccl/goccl/runtime/internal/plan"

// This file has the scans. Data flows only towards higher ranks, and the buffer is one chunk.

// keepIdentity adds the step that gives the first rank of an exclusive scan its result.
func (b *builder) keepIdentity() { b.copy(b.local(plan.Identity, 0), b.out(0)) }

// sendToLater sends the input to every later member.
func (b *builder) sendToLater() {
	if later := b.size() - 1 - b.self; later > 0 {
		b.copy(b.in(0), b.others(plan.Peer, 0)[:later]...)
	}
}

func oneShotScan(b *builder, _ Request) {
	b.sendToLater()
	b.reduce(b.contributions(plan.Peer, 0)[:b.self+1], b.out(0))
}

func oneShotExclusiveScan(b *builder, _ Request) {
	b.sendToLater()
	if b.self == 0 {
		b.keepIdentity()
	} else {
		b.reduce(b.contributions(plan.Peer, 0)[:b.self], b.out(0))
	}
}

// fromEarlier is the message of a chain that holds the reduction of all earlier members.
func (b *builder) fromEarlier() plan.Operand { return withWeight(b.peer(b.self-1, 0), b.self) }

func chainScan(b *builder, _ Request) {
	srcs, dsts := list(b.in(0)), list(b.out(0))
	if b.self > 0 {
		srcs = list(b.fromEarlier(), b.in(0))
	}
	if b.self < b.size()-1 {
		dsts = append(dsts, b.peer(b.self+1, 0))
	}
	b.reduce(srcs, dsts...)
}

func chainExclusiveScan(b *builder, _ Request) {
	switch b.self {
	case 0:
		b.copy(b.in(0), b.peer(1, 0))
		b.keepIdentity()
	case b.size() - 1:
		b.copy(b.fromEarlier(), b.out(0))
	default:
		// In place, the result must not reach Output before the input has been read.
		result := withWeight(b.local(plan.Scratch, 0), b.self)
		b.copy(b.fromEarlier(), result)
		b.reduce(list(result, b.in(0)), b.peer(b.self+1, 0))
		b.copy(result, b.out(0))
	}
}

// doublingScan is Hillis and Steele's. After the round of distance d, a member holds the reduction
// of the 2d contributions that end with its own, or of as many as there are.
func doublingScan(b *builder, _ Request) {
	held := b.in(0)
	for d := 1; d < b.size(); d *= 2 {
		if b.self+d < b.size() {
			b.copy(held, b.peer(b.self+d, 0))
		}
		if from := b.self - d; from >= 0 {
			b.reduce(list(withWeight(b.peer(from, 0), min(d, from+1)), held), b.out(0))
			held = withWeight(b.out(0), min(2*d, b.self+1))
		}
	}
	if held.Place == plan.Input {
		b.copy(held, b.out(0))
	}
}

// doublingExclusiveScan moves each input to the next member's output. All members but the first then scan those.
func doublingExclusiveScan(b *builder, r Request) {
	if b.self < b.size()-1 {
		b.copy(b.in(0), b.peer(b.self+1, 0))
	}
	if b.self == 0 {
		b.keepIdentity()
		return
	}
	b.copy(b.peer(b.self-1, 0), b.out(0))
	rest := b.subgroup(b.ranks[1:])
	rest.input = plan.Output
	doublingScan(rest, r)
}
