package shm

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// PoolSize says how much shared memory a rank reserves for its communicators.
type PoolSize struct {
	// Step is the most bytes that one endpoint takes, and the most by which the pool grows at once.
	Step int64
	// InitialSteps is how many steps are reserved at once.
	InitialSteps int
	// Max is the most bytes that the pool grows to.
	Max int64
}

// firstGrowth is the size of the first block that a pool adds. Each further one doubles what has been added, up to a step.
const firstGrowth = 16 << 10

// pool is the shared memory from which a rank takes its segments, and the parts of the queues that it sends on.
// It is not safe for concurrent use.
type pool struct {
	size   PoolSize
	arenas []*arena // The first stays until close.
}

// arena is one block of a pool.
type arena struct {
	block *Region
	room  int      // the bytes that may be taken
	free  []extent // ascending, and no two touch
	// idle says that nothing has been taken since trim last found the arena empty.
	idle bool
}

type extent struct{ from, to int }

// allocation is memory that has been taken from a pool.
type allocation struct {
	Segment
	bytes int
}

// newPool reserves the first block, which ends with one more page for the vote page.
func newPool(size PoolSize) (*pool, error) {
	p := &pool{size: size}
	room := int64(size.InitialSteps) * size.Step
	if err := p.grow((room+pageSize-1)/pageSize*pageSize+pageSize, room); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *pool) first() *Region { return p.arenas[0].block }

// grow adds a block of so many bytes, of which room may be taken.
func (p *pool) grow(bytes, room int64) error {
	b, err := newRegion(int(bytes))
	if err != nil {
		return fault.From(err).In("the pool of %s", param.BuffSize)
	}
	p.arenas = append(p.arenas, &arena{block: b, room: int(room), free: []extent{{0, int(room)}}})
	return nil
}

// take returns memory with any contents, and grows the pool if it must. The memory is aligned to
// the largest power of two, up to a page, that divides bytes. A pool's first allocation starts its first block.
func (p *pool) take(bytes int) (allocation, error) {
	var reserved int64
	for _, a := range p.arenas {
		if taken, ok := a.take(bytes); ok {
			return taken, nil
		}
		reserved += int64(a.room)
	}
	added := reserved - int64(p.arenas[0].room)
	more := max(min(max(added, firstGrowth), p.size.Step), int64(roundUp(bytes, pageSize)))
	more = min(more, p.size.Max-reserved)
	if more < int64(bytes) {
		return allocation{}, fault.New(errcode.OutOfMemory, "the pool of %d bytes has no room for %d more, and %s is %d: raise it, or close communicators",
			reserved, bytes, param.BuffSizeMax, p.size.Max)
	}
	if err := p.grow(more, more); err != nil {
		return allocation{}, err
	}
	taken, _ := p.arenas[len(p.arenas)-1].take(bytes)
	return taken, nil
}

// take uses the first gap that is large enough.
func (a *arena) take(bytes int) (allocation, bool) {
	alignment := min(bytes&-bytes, pageSize)
	for i, gap := range a.free {
		from := (gap.from + alignment - 1) &^ (alignment - 1)
		if bytes > gap.to-from {
			continue
		}
		a.free = slices.Delete(a.free, i, i+1)
		a.put(extent{gap.from, from})
		a.put(extent{from + bytes, gap.to})
		a.idle = false
		return allocation{Segment{a.block, from}, bytes}, true
	}
	return allocation{}, false
}

// put marks an extent as free, and joins it with the free ones that it touches.
func (a *arena) put(e extent) {
	if e.from == e.to {
		return
	}
	first, _ := slices.BinarySearchFunc(a.free, e.from, func(gap extent, from int) int { return cmp.Compare(gap.from, from) })
	end := first
	if end < len(a.free) && a.free[end].from == e.to {
		e.to = a.free[end].to
		end++
	}
	if first > 0 && a.free[first-1].to == e.from {
		first--
		e.from = a.free[first].from
	}
	a.free = slices.Replace(a.free, first, end, e)
}

func (a *arena) isEmpty() bool { return len(a.free) == 1 && a.free[0] == extent{0, a.room} }

// put takes back memory that nobody will touch again.
func (p *pool) put(taken allocation) {
	i := slices.IndexFunc(p.arenas, func(a *arena) bool { return a.block == taken.Region })
	p.arenas[i].put(extent{taken.Offset, taken.Offset + taken.bytes})
}

// canShrink reports whether any block that has been added is empty.
func (p *pool) canShrink() bool { return slices.ContainsFunc(p.arenas[1:], (*arena).isEmpty) }

// trim frees the added blocks that have been empty since its last call or, with all, every empty one.
// It returns their ids for the caller to deregister.
func (p *pool) trim(all bool) (freed []uint64) {
	first := p.arenas[0]
	p.arenas = slices.DeleteFunc(p.arenas, func(a *arena) bool {
		if a == first || !a.isEmpty() {
			return false
		}
		if !all && !a.idle {
			a.idle = true
			return false
		}
		freed = append(freed, a.block.id)
		a.block.Release()
		return true
	})
	return freed
}

// close unmaps the pool, which may be nil.
func (p *pool) close() {
	if p == nil {
		return
	}
	for _, a := range p.arenas {
		a.block.Release()
	}
	p.arenas = nil
}
