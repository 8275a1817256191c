package shm

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Segment is one rank's memory for one communicator. It holds no reference to its block.
type Segment struct {
	Block
	Offset int
}

func (s Segment) at(offset int) unsafe.Pointer { return s.At(s.Offset + offset) }

// Status returns the segment's status page.
func (s Segment) Status() *Status { return (*Status)(s.at(0)) }

// Seats numbers the ranks that have a segment, from 0. The others get -1.
func Seats(segments []Segment) []int {
	seats, taken := make([]int, len(segments)), 0
	for rank, s := range segments {
		if seats[rank] = -1; s.Region != nil {
			seats[rank], taken = taken, taken+1
		}
	}
	return seats
}

// ReleaseAll gives up a reference to the block of each segment that has one.
func ReleaseAll(segments []Segment) {
	for _, s := range segments {
		if s.Region != nil {
			s.Release()
		}
	}
}

// left is 1 once the member in that seat will never touch the segment again. The member writes it.
func (s Segment) left(seat int) *atomic.Uint32 {
	return (*atomic.Uint32)(s.at(statusSize + 4*seat))
}

// Leave is a member's last touch of the segment.
func (s Segment) Leave(seat int) { s.left(seat).Store(1) }

// Left reports whether a member has left the segment.
func (s Segment) Left(seat int) bool { return s.left(seat).Load() != 0 }

// Pool is the shared memory from which a rank takes a segment for each of its
// communicators. Calls take nothing from it: they pass through the segments'
// slots. It is not safe for concurrent use.
type Pool struct {
	arenas      []*arena // the first stays until Close
	size, limit int64    // of an arena, and of all together
}

type arena struct {
	block Block
	room  int      // the bytes that segments may take
	taken []extent // ascending
	clean extent   // not taken, and all zeros
}

type extent struct{ from, to int }

// NewPool reserves so many times size bytes and a Page, and may later grow in steps of size up to limit.
func NewPool(times int, size, limit int64) (*Pool, error) {
	p, room := &Pool{size: size, limit: limit}, int64(times)*size
	if err := p.grow((room+pageSize-1)/pageSize*pageSize + pageSize); err != nil {
		return nil, err
	}
	p.arenas[0].room = int(room)
	return p, nil
}

func (p *Pool) grow(bytes int64) error {
	b, err := newBlock(int(bytes))
	if err != nil {
		return fault.From(err).In("the pool of %s", param.BuffSize)
	}
	p.arenas = append(p.arenas, &arena{block: b, room: int(bytes)})
	return nil
}

// Take returns a segment that no message has been sent to. The first starts the first block.
func (p *Pool) Take(l *Layout) (Segment, error) {
	var reserved int64
	for _, a := range p.arenas {
		if s, ok := a.take(l); ok {
			return s, nil
		}
		reserved += int64(a.room)
	}
	more := min(p.size, p.limit-reserved)
	if more < int64(l.Size()) {
		return Segment{}, fault.New(errcode.OutOfMemory, "the pool of %d bytes has no room for %d more, and %s is %d: raise it, or close communicators",
			reserved, l.Size(), param.BuffSizeMax, p.limit)
	}
	if err := p.grow(more); err != nil {
		return Segment{}, err
	}
	s, _ := p.arenas[len(p.arenas)-1].take(l)
	return s, nil
}

func (a *arena) take(l *Layout) (Segment, bool) {
	from, i := 0, 0
	for ; i < len(a.taken) && a.taken[i].from-from < l.Size(); i++ {
		from = a.taken[i].to
	}
	if from+l.Size() > a.room {
		return Segment{}, false
	}
	a.taken = slices.Insert(a.taken, i, extent{from, from + l.Size()})
	s, clean := Segment{a.block, from}, 0
	if a.clean.from == from {
		clean = min(a.clean.to-from, l.flagsSize())
	}
	if a.clean.from < from+l.Size() && from < a.clean.to {
		a.clean = extent{}
	}
	clear(unsafe.Slice((*byte)(s.at(0)), l.flagsSize())[clean:])
	return s, true
}

// Groom does the work of the next Take, and keeps the memory until that has been returned.
// The segment that it returns is not taken.
func (p *Pool) Groom(l *Layout) (Segment, error) {
	s, err := p.Take(l)
	if err == nil {
		a := p.arenas[p.free(s)]
		a.clean = extent{s.Offset, s.Offset + l.flagsSize()}
	}
	return s, err
}

// free returns the index of the segment's arena.
func (p *Pool) free(s Segment) int {
	i := slices.IndexFunc(p.arenas, func(a *arena) bool { return a.block.ID == s.ID })
	p.arenas[i].taken = slices.DeleteFunc(p.arenas[i].taken, func(e extent) bool { return e.from == s.Offset })
	return i
}

// Return takes back a segment that nobody will touch again. If that frees a
// block, it returns the block's id for the caller to recall, and otherwise 0.
func (p *Pool) Return(s Segment) uint64 {
	i := p.free(s)
	a := p.arenas[i]
	if i == 0 || len(a.taken) > 0 {
		return 0
	}
	p.arenas = slices.Delete(p.arenas, i, i+1)
	a.block.Release()
	return s.ID
}

// Close unmaps the pool. Peers keep what they have mapped.
func (p *Pool) Close() {
	for _, a := range p.arenas {
		a.block.Release()
	}
	p.arenas = nil
}
