package call

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// access is how a call in a group uses a buffer.
type access int

const (
	sent access = iota
	received
	collectiveInput
	collectiveOutput
	accesses
)

// conflicts lists, for each access, those that may not overlap it. A group's collectives run
// in order, so they may share buffers. Its sends and receives run beside all other calls.
var conflicts = [accesses][]access{
	sent:             {received, collectiveOutput},
	received:         {sent, received, collectiveInput, collectiveOutput},
	collectiveInput:  {received},
	collectiveOutput: {sent, received},
}

// use is one buffer of a group's call. call indexes the batch's transfers or its collectives.
type use struct {
	Span
	access access
	call   int
}

// checkOverlaps refuses a batch in which a send or a receive would race with another call.
func (b *Batch) checkOverlaps() *fault.Error {
	if len(b.PointToPoint) == 0 || b.isSmallAndDisjoint() {
		return nil
	}
	b.listUses()
	slices.SortFunc(b.uses, func(x, y use) int { return cmp.Compare(x.From, y.From) })
	var furthest [accesses]use // of each kind, the earlier use that ends last
	for _, u := range b.uses {
		for _, other := range conflicts[u.access] {
			if furthest[other].To > u.From {
				return Invalid("%s overlaps %s, and the two calls would run at once", b.describe(furthest[other]), b.describe(u))
			}
		}
		if u.To > furthest[u.access].To {
			furthest[u.access] = u
		}
	}
	return nil
}

// isSmallAndDisjoint spares the usual exchange of a few messages the sorting.
func (b *Batch) isSmallAndDisjoint() bool {
	const few = 4
	ops := b.PointToPoint
	if len(b.Collectives) > 0 || len(ops) > few {
		return false
	}
	var spans [few]Span
	for i := range ops {
		s := ops[i].Src.Span(ops[i].Type.Size())
		for _, earlier := range spans[:i] {
			if s.From < earlier.To && earlier.From < s.To {
				return false
			}
		}
		spans[i] = s
	}
	return true
}

// listUses leaves out empty buffers, and those that this rank's call ignores.
func (b *Batch) listUses() {
	b.uses = b.uses[:0]
	add := func(buffer Buffer, size int, a access, call int) {
		if buffer.Count > 0 {
			b.uses = append(b.uses, use{buffer.Span(size), a, call})
		}
	}
	for i := range b.PointToPoint {
		op, a := &b.PointToPoint[i], received
		if op.Collective == tuning.Send {
			a = sent
		}
		add(op.Src, op.Type.Size(), a, i)
	}
	for i := range b.Collectives {
		r := &b.Collectives[i]
		isRoot := r.Root == b.Owner.Rank
		if r.Collective.SrcBlocks(isRoot) != tuning.NoBlock {
			add(r.Src, r.Type.Size(), collectiveInput, i)
		}
		onlyReads := r.Collective == tuning.Broadcast && isRoot && r.Dst.Data == r.Src.Data
		if r.Collective.DstBlocks(isRoot) != tuning.NoBlock && !onlyReads {
			add(r.Dst, r.Type.Size(), collectiveOutput, i)
		}
	}
}

func (b *Batch) describe(u use) string {
	if u.access == sent || u.access == received {
		return "the buffer of the " + b.PointToPoint[u.call].Name()
	}
	return "a buffer of the " + b.Collectives[u.call].Collective.String()
}
