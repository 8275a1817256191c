package shm

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// PoolSize says how much shared memory a rank reserves for its communicators.
type PoolSize struct {
	// Step is the most bytes that one segment takes, and the amount by which the pool grows.
	Step int64
	// InitialSteps is how many steps are reserved at once.
	InitialSteps int
	// Max is the most bytes that the pool grows to.
	Max int64
}

// pool is the shared memory from which a rank takes a segment for each of its communicators.
// Calls take nothing from it: they pass through the segments' slots. It is not safe for concurrent use.
type pool struct {
	size   PoolSize
	arenas []*arena // The first stays until close.
}

// arena is one block of a pool.
type arena struct {
	block *Region
	room  int      // the bytes that segments may take
	taken []extent // ascending
	clean extent   // not taken, and all zeros
}

type extent struct{ from, to int }

// newPool reserves the first block, which ends with one more page for the vote page.
func newPool(size PoolSize) (*pool, error) {
	p := &pool{size: size}
	room := int64(size.InitialSteps) * size.Step
	if err := p.grow((room+pageSize-1)/pageSize*pageSize + pageSize); err != nil {
		return nil, err
	}
	p.arenas[0].room = int(room)
	return p, nil
}

func (p *pool) first() *Region { return p.arenas[0].block }

func (p *pool) grow(bytes int64) error {
	b, err := newRegion(int(bytes))
	if err != nil {
		return fault.From(err).In("the pool of %s", param.BuffSize)
	}
	p.arenas = append(p.arenas, &arena{block: b, room: int(bytes)})
	return nil
}

// take returns a segment that no message has been sent to. A pool's first segment starts its first block.
func (p *pool) take(l *Layout) (Segment, error) {
	var reserved int64
	for _, a := range p.arenas {
		if s, ok := a.take(l); ok {
			return s, nil
		}
		reserved += int64(a.room)
	}
	more := min(p.size.Step, p.size.Max-reserved)
	if more < int64(l.Size()) {
		return Segment{}, fault.New(errcode.OutOfMemory, "the pool of %d bytes has no room for %d more, and %s is %d: raise it, or close communicators",
			reserved, l.Size(), param.BuffSizeMax, p.size.Max)
	}
	if err := p.grow(more); err != nil {
		return Segment{}, err
	}
	s, _ := p.arenas[len(p.arenas)-1].take(l)
	return s, nil
}

// take uses the first gap that is large enough, and zeroes the segment's flags unless they are known to be zero.
func (a *arena) take(l *Layout) (Segment, bool) {
	from, i := 0, 0
	for ; i < len(a.taken) && a.taken[i].from-from < l.Size(); i++ {
		from = a.taken[i].to
	}
	if from+l.Size() > a.room {
		return Segment{}, false
	}
	a.taken = slices.Insert(a.taken, i, extent{from, from + l.Size()})
	zeroed := 0
	if a.clean.from == from {
		zeroed = min(a.clean.to-from, l.flagsSize())
	}
	if a.clean.from < from+l.Size() && from < a.clean.to {
		a.clean = extent{}
	}
	s := Segment{a.block, from}
	clear(unsafe.Slice((*byte)(s.at(0)), l.flagsSize())[zeroed:])
	return s, true
}

// prepare does the work of the next take, and returns the segment that it would give.
// If the pool had to grow, the new block stays until a segment of it is put back.
func (p *pool) prepare(l *Layout) (Segment, error) {
	s, err := p.take(l)
	if err == nil {
		a := p.arenas[p.markFree(s)]
		a.clean = extent{s.Offset, s.Offset + l.flagsSize()}
	}
	return s, err
}

// markFree returns the index of the segment's arena.
func (p *pool) markFree(s Segment) int {
	i := slices.IndexFunc(p.arenas, func(a *arena) bool { return a.block == s.Region })
	p.arenas[i].taken = slices.DeleteFunc(p.arenas[i].taken, func(e extent) bool { return e.from == s.Offset })
	return i
}

// put takes back a segment that nobody will touch again. If that frees a
// block, it returns the block's id for the caller to deregister, and otherwise 0.
func (p *pool) put(s Segment) uint64 {
	i := p.markFree(s)
	a := p.arenas[i]
	if i == 0 || len(a.taken) > 0 {
		return 0
	}
	p.arenas = slices.Delete(p.arenas, i, i+1)
	a.block.Release()
	return s.id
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
