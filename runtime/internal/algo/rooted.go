package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the algorithms that use a tree whose root is the call's root.

// tree has a vertex for each rank. Until its subtrees are joined, it is a forest.
type tree []vertex

// A vertex's children form a linked list, which starts with the child that was
// added last. That child is the farthest away, and has the largest subtree.
type vertex struct {
	parent, child, sibling int // ranks, or none
	weight                 int // the number of ranks in the subtree
}

func newTree(ranks int) tree {
	t := make(tree, ranks)
	for rank := range t {
		t[rank] = vertex{parent: none, child: none, sibling: none, weight: 1}
	}
	return t
}

func (t tree) addChild(parent, child int) {
	t[child].parent = parent
	t[child].sibling = t[parent].child
	t[parent].child = child
	t[parent].weight += t[child].weight
}

// A joinFunc joins subtrees, which are given by their roots, into one under the first root.
type joinFunc func(t tree, roots []int)

func binomial(t tree, roots []int) {
	for d := 1; d < len(roots); d *= 2 {
		for i := 0; i+d < len(roots); i += 2 * d {
			t.addChild(roots[i], roots[i+d])
		}
	}
}

func star(t tree, roots []int) {
	for _, root := range slices.Backward(roots[1:]) {
		t.addChild(roots[0], root)
	}
}

// addHost joins the ranks of each cache, then the caches of each node, and then the nodes. It returns the host's root.
func (t tree) addHost(h host, caches []int, within joinFunc) int {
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

// rootedTree returns a tree with one edge into each host, node and cache. It is binomial
// between hosts, and within gives its form within a host.
func rootedTree(r Request, within joinFunc) tree {
	t := newTree(len(r.Hosts))
	l := layoutOf(r).rotateToRoot(r, 0)
	roots := make([]int, len(l))
	for i, h := range l {
		roots[i] = t.addHost(h, r.Caches, within)
	}
	binomial(t, roots)
	return t
}

// subtree appends the ranks of a subtree to ranks, each after its children.
func (t tree) subtree(rank int, ranks []int) []int {
	for c := t[rank].child; c != none; c = t[c].sibling {
		ranks = t.subtree(c, ranks)
	}
	return append(ranks, rank)
}

// children lists a unit's messages from or to this rank's children, the farthest first.
// The builder's group must be all ranks, in order.
func (b *builder) children(t tree, unit int) (operands []plan.Operand) {
	for c := t[b.self].child; c != none; c = t[c].sibling {
		operands = append(operands, withWeight(b.peer(c, unit), t[c].weight))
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

// hierarchyBroadcast sends to one rank of each node and cache, which sends directly to the others there.
func hierarchyBroadcast(b *builder, r Request) { b.broadcast(rootedTree(r, star)) }

func (b *builder) broadcast(t tree) {
	if parent := t[b.self].parent; parent != none {
		b.copy(b.peer(parent, 0), b.outAnd(0, b.children(t, 0))...)
	} else {
		b.copy(b.in(0), b.children(t, 0)...)
	}
}

// parentOr returns a unit's message from or to this rank's parent. At the root it returns that unit of a local buffer.
func (b *builder) parentOr(buffer plan.Place, t tree, unit int) plan.Operand {
	if parent := t[b.self].parent; parent != none {
		return b.peer(parent, unit)
	}
	return b.local(buffer, unit)
}

func binomialReduce(b *builder, r Request) {
	t := rootedTree(r, binomial)
	b.reduce(b.withChildren(t, 0), b.parentOr(plan.Output, t, 0))
}

// relay is a block and the child that it goes through.
type relay struct{ block, child int }

// relays lists the blocks of this rank's descendants, in the order that its children and its parent also use.
func (b *builder) relays(t tree) (all []relay) {
	for c := t[b.self].child; c != none; c = t[c].sibling {
		for _, block := range t.subtree(c, nil) {
			all = append(all, relay{block, c})
		}
	}
	return all
}

// binomialGather passes each block up as a message of its own, so it needs no
// scratch and suits any number of ranks. A socket coalesces small messages.
func binomialGather(b *builder, r Request) {
	t := rootedTree(r, binomial)
	b.copy(b.in(b.self), b.parentOr(plan.Output, t, b.self))
	for _, via := range slices.Backward(b.relays(t)) {
		b.copy(b.peer(via.child, via.block), b.parentOr(plan.Output, t, via.block))
	}
}

// binomialScatter is binomialGather backwards.
func binomialScatter(b *builder, r Request) {
	t := rootedTree(r, binomial)
	for _, via := range b.relays(t) {
		b.copy(b.parentOr(plan.Input, t, via.block), b.peer(via.child, via.block))
	}
	b.copy(b.parentOr(plan.Input, t, b.self), b.out(b.self))
}
