package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// none is the parent of a root.
const none = -1

// branch is a child in a tree, with the number of members at or below it.
type branch struct{ member, weight int }

// binomial places this member in the binomial tree of root. Children come smallest first.
func (b *builder) binomial(root int) (parent int, children []branch) {
	n, position := b.size(), b.index(-root)
	for d := 1; d < n; d *= 2 {
		if position&d != 0 {
			return b.index(-d), children
		}
		if position+d < n {
			children = append(children, branch{b.index(d), min(d, n-position-d)})
		}
	}
	return none, children
}

func (b *builder) toChildren(children []branch, unit int) []plan.Operand {
	var operands []plan.Operand
	for _, c := range slices.Backward(children) {
		operands = append(operands, b.at(plan.Peer, c.member, unit))
	}
	return operands
}

func (b *builder) withChildren(children []branch, unit int) []plan.Operand {
	operands := list(b.in(unit))
	for _, c := range children {
		operands = append(operands, weighing(b.at(plan.Peer, c.member, unit), c.weight))
	}
	return operands
}

func binomialBroadcast(b *builder, r Request) { b.binomialBroadcast(r.Root) }

func (b *builder) binomialBroadcast(root int) {
	if parent, children := b.binomial(root); parent != none {
		b.move(b.at(plan.Peer, parent, 0), append(list(b.out(0)), b.toChildren(children, 0)...)...)
	} else if len(children) > 0 {
		b.move(b.in(0), b.toChildren(children, 0)...)
	}
}

func binomialReduce(b *builder, r Request) {
	parent, children := b.binomial(r.Root)
	dst := b.out(0)
	if parent != none {
		dst = b.at(plan.Peer, parent, 0)
	}
	b.step(1, b.withChildren(children, 0), list(dst))
}

// binary places this member in a binary search tree over the positions 1 to n,
// in which the odd ones are leaves. Member i has position (i+shift)%n + 1.
func (b *builder) binary(shift int) (parent, depth int, children []branch) {
	n := b.size()
	member := func(position int) int { return (position - 1 - shift + n) % n }
	// top is the root of the subtree of the positions after lo, up to hi.
	top := func(lo, hi int) int { return lo + floorPow2(hi-lo) }
	own, lo, hi := b.index(shift)+1, 0, n
	for parent = none; top(lo, hi) != own; depth++ {
		above := top(lo, hi)
		if parent = member(above); own < above {
			hi = above - 1
		} else {
			lo = above
		}
	}
	for _, side := range [][2]int{{lo, own - 1}, {own, hi}} {
		if side[1] > side[0] {
			children = append(children, branch{member(top(side[0], side[1])), side[1] - side[0]})
		}
	}
	return parent, depth, children
}

// treeAllReduce reduces chunk t up tree t and sends it back down. The trees are
// one place apart, so the inner members of one are leaves of the other.
func treeAllReduce(b *builder, _ Request) {
	b.Chunks = 2
	// A message is sent at one time and taken at the next. With steps in order of
	// time, the two trees' messages pass through a shared queue in one order.
	type timed struct {
		time       int
		srcs, dsts []plan.Operand
	}
	var steps []timed
	for t := range b.Chunks {
		parent, depth, children := b.binary(t)
		up, down := b.withChildren(children, t), append(list(b.out(t)), b.toChildren(children, t)...)
		if parent == none {
			steps = append(steps, timed{0, up, down})
			continue
		}
		above := list(b.at(plan.Peer, parent, t))
		steps = append(steps, timed{-depth, up, above}, timed{depth, above, down})
	}
	slices.SortStableFunc(steps, func(x, y timed) int { return x.time - y.time })
	for _, s := range steps {
		b.step(1, s.srcs, s.dsts)
	}
}
