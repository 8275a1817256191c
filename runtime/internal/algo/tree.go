package algo

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// binary joins subtrees, which are given by their roots, into a binary search tree
// in which the first, the third and so on are leaves. It returns the new root.
func (t tree) binary(roots []int) int {
	top := floorPow2(len(roots)) - 1
	for _, side := range [][]int{roots[:top], roots[top+1:]} {
		if len(side) > 0 {
			t.addChild(roots[top], t.binary(side))
		}
	}
	return roots[top]
}

// doubleTree returns tree 0 or tree 1 of a double binary tree over the hosts. Tree 1 is
// tree 0 shifted by one host, so each inner host of one is a leaf of the other. The two
// enter a host at different ranks, which are on different nodes if it has several.
// If there is only one host, the trees are over its ranks.
func doubleTree(r Request, which int) tree {
	t := newTree(len(r.Hosts))
	l := layoutOf(r)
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

// treeDepth returns the most hops from a leaf of a binary tree to its root.
func treeDepth(members int) int { return rounds(members+1) - 1 }

// treeAllReduce reduces chunk i up tree i and broadcasts it back down. Each hop between hosts is a stage.
func treeAllReduce(b *builder, r Request) {
	b.Chunks = 2
	// The steps are sorted by when they run, counted in hops from the root's step. All
	// messages from one rank to another are received equally long after they are sent,
	// so both ends of a queue that the two trees share use it in the same order.
	type timedStep struct {
		remoteHops, localHops int // negative on the way up
		srcs, dsts            []plan.Operand
	}
	var steps []timedStep
	for chunk := range b.Chunks {
		t := doubleTree(r, chunk)
		up := b.withChildren(t, chunk)
		down := b.outAnd(chunk, b.children(t, chunk))
		if t[b.self].parent == none {
			steps = append(steps, timedStep{0, 0, up, down})
			continue
		}
		remote, local := t.hopsToRoot(b.self, r.Hosts)
		parent := list(b.peer(t[b.self].parent, chunk))
		steps = append(steps, timedStep{-remote, -local, up, parent}, timedStep{remote, local, parent, down})
	}
	slices.SortStableFunc(steps, func(x, y timedStep) int {
		return cmp.Or(x.remoteHops-y.remoteHops, x.localHops-y.localHops)
	})
	rootStage := treeDepth(r.numHosts())
	for _, s := range steps {
		b.stage = int32(rootStage + s.remoteHops)
		b.step(1, s.srcs, s.dsts)
	}
}

// hopsToRoot counts the edges above a rank that are between hosts, and those that are within one.
func (t tree) hopsToRoot(rank int, hosts []int) (remote, local int) {
	for ; t[rank].parent != none; rank = t[rank].parent {
		if hosts[rank] == hosts[t[rank].parent] {
			local++
		} else {
			remote++
		}
	}
	return remote, local
}
