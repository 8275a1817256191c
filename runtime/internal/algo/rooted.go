package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the trees that hang from a call's root.

// none is the parent of a root.
const none = -1

// tree has an entry for each rank. A rank's children go from the last adopted,
// which is the farthest and has the most below it, to the first.
type tree []struct{ parent, child, sibling, weight int }

func newTree(ranks int) tree {
	t := make(tree, ranks)
	for rank := range t {
		t[rank].parent, t[rank].child, t[rank].weight = none, none, 1
	}
	return t
}

func (t tree) adopt(parent, child int) {
	t[child].parent, t[child].sibling = parent, t[parent].child
	t[parent].child = child
	t[parent].weight += t[child].weight
}

// A join hangs whole subtrees, given by their roots, from the first of them.
type join func(t tree, roots []int)

func binomial(t tree, roots []int) {
	for d := 1; d < len(roots); d *= 2 {
		for i := 0; i+d < len(roots); i += 2 * d {
			t.adopt(roots[i], roots[i+d])
		}
	}
}

func star(t tree, roots []int) {
	for _, root := range slices.Backward(roots[1:]) {
		t.adopt(roots[0], root)
	}
}

// addHost joins each cache's ranks, each node's caches and then the nodes, and returns their root.
func (t tree) addHost(h host, caches []int, within join) int {
	roots := make([]int, len(h))
	for i, node := range h {
		var firsts []int
		for _, ranks := range byCache(node, caches) {
			within(t, ranks)
			firsts = append(firsts, ranks[0])
		}
		within(t, firsts)
		roots[i] = node[0]
	}
	within(t, roots)
	return roots[0]
}

// rootedTree has one edge into each host, node and cache. Between hosts it is binomial.
func rootedTree(r Request, within join) tree {
	t, l := newTree(len(r.Hosts)), layoutOf(r).from(r, 0)
	roots := make([]int, len(l))
	for i, h := range l {
		roots[i] = t.addHost(h, r.Caches, within)
	}
	binomial(t, roots)
	return t
}

// below lists the ranks of a subtree, each after its children.
func (t tree) below(rank int, ranks []int) []int {
	for c := t[rank].child; c != none; c = t[c].sibling {
		ranks = t.below(c, ranks)
	}
	return append(ranks, rank)
}

// children lists a unit of each of this rank's, the farthest first. The builder's group is all ranks.
func (b *builder) children(t tree, unit int) (operands []plan.Operand) {
	for c := t[b.self].child; c != none; c = t[c].sibling {
		operands = append(operands, weighing(b.at(plan.Peer, c, unit), t[c].weight))
	}
	return operands
}

// withChildren lists this rank's contribution and its children's, the nearest first.
func (b *builder) withChildren(t tree, unit int) []plan.Operand {
	operands := append(b.children(t, unit), b.in(unit))
	slices.Reverse(operands)
	return operands
}

func binomialBroadcast(b *builder, r Request) { b.broadcast(rootedTree(r, binomial)) }

// hierarchyBroadcast goes to one rank of each node and cache, and from there straight to its neighbours.
func hierarchyBroadcast(b *builder, r Request) { b.broadcast(rootedTree(r, star)) }

func (b *builder) broadcast(t tree) {
	if parent := t[b.self].parent; parent != none {
		b.move(b.at(plan.Peer, parent, 0), append(list(b.out(0)), b.children(t, 0)...)...)
	} else {
		b.move(b.in(0), b.children(t, 0)...)
	}
}

func binomialReduce(b *builder, r Request) {
	t, dst := rootedTree(r, binomial), b.out(0)
	if parent := t[b.self].parent; parent != none {
		dst = b.at(plan.Peer, parent, 0)
	}
	b.step(1, b.withChildren(t, 0), list(dst))
}

// relay is a block and the child that it goes through.
type relay struct{ block, child int }

// relays lists the blocks below this rank, in an order that its children and its parent share.
func (b *builder) relays(t tree) (all []relay) {
	for c := t[b.self].child; c != none; c = t[c].sibling {
		for _, block := range t.below(c, nil) {
			all = append(all, relay{block, c})
		}
	}
	return all
}

// binomialGather passes each block up as a message of its own, so it needs no
// scratch and suits any number of ranks. A link between hosts joins small ones.
func binomialGather(b *builder, r Request) {
	b.Chunks = b.size()
	t := rootedTree(r, binomial)
	up := b.out
	if parent := t[b.self].parent; parent != none {
		up = func(block int) plan.Operand { return b.at(plan.Peer, parent, block) }
	}
	b.move(b.in(b.self), up(b.self))
	for _, via := range slices.Backward(b.relays(t)) {
		b.move(b.at(plan.Peer, via.child, via.block), up(via.block))
	}
}

// binomialScatter is binomialGather backwards.
func binomialScatter(b *builder, r Request) {
	b.Chunks = b.size()
	t := rootedTree(r, binomial)
	down := b.in
	if parent := t[b.self].parent; parent != none {
		down = func(block int) plan.Operand { return b.at(plan.Peer, parent, block) }
	}
	for _, via := range b.relays(t) {
		b.move(down(via.block), b.at(plan.Peer, via.child, via.block))
	}
	b.move(down(b.self), b.out(b.self))
}
