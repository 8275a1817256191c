package algo

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// binary joins subtrees in a binary search tree, in which the first, the third
// and so on are leaves. It returns the root.
func (t tree) binary(roots []int) int {
	top := floorPow2(len(roots)) - 1
	for _, side := range [][]int{roots[:top], roots[top+1:]} {
		if len(side) > 0 {
			t.adopt(roots[top], t.binary(side))
		}
	}
	return roots[top]
}

// doubleTree returns tree 0 or 1. They are one place apart, so the inner hosts
// of one are leaves of the other, and they leave a host by different ranks, on
// different nodes if it has several. On one host, ranks take the place of hosts.
func doubleTree(r Request, which int) tree {
	t, l := newTree(len(r.Hosts)), layoutOf(r)
	var roots []int
	if len(l) == 1 {
		roots = l.ranks()
	} else {
		for _, h := range l {
			if len(h) > 1 {
				rotate(h, which*len(h)/2)
			} else {
				rotate(h[0], which*len(h[0])/2)
			}
			roots = append(roots, t.addHost(h, r.Caches, binomial))
		}
	}
	rotate(roots, len(roots)-which)
	t.binary(roots)
	return t
}

// treeDepth is the most hops from a leaf of a binary tree to its root.
func treeDepth(members int) int { return rounds(members+1) - 1 }

// treeAllReduce reduces chunk i up tree i and sends it back down. Each hop between hosts is a stage.
func treeAllReduce(b *builder, r Request) {
	b.Chunks = 2
	// All messages from one rank to another are taken equally long after they are
	// sent. With steps in order of time, the two trees' pass through a shared queue in one order.
	type timed struct {
		stage, time int
		srcs, dsts  []plan.Operand
	}
	var steps []timed
	for chunk := range b.Chunks {
		t := doubleTree(r, chunk)
		up, down := b.withChildren(t, chunk), append(list(b.out(chunk)), b.children(t, chunk)...)
		if t[b.self].parent == none {
			steps = append(steps, timed{0, 0, up, down})
			continue
		}
		var crossings, local int
		for rank := b.self; t[rank].parent != none; rank = t[rank].parent {
			if r.Hosts[rank] != r.Hosts[t[rank].parent] {
				crossings++
			} else {
				local++
			}
		}
		above := list(b.at(plan.Peer, t[b.self].parent, chunk))
		steps = append(steps, timed{-crossings, -local, up, above}, timed{crossings, local, above, down})
	}
	slices.SortStableFunc(steps, func(x, y timed) int { return cmp.Or(x.stage-y.stage, x.time-y.time) })
	top := treeDepth(slices.Max(r.Hosts) + 1)
	for _, s := range steps {
		b.stage = int32(top + s.stage)
		b.step(1, s.srcs, s.dsts)
	}
}
