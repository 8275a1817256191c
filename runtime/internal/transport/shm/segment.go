package shm

import (
	"sync/atomic"
	"unsafe"
)

// Segment is a place in a rank's pool: that of its segment for one communicator, or of a part of a queue. It holds no reference to its block.
type Segment struct {
	*Region
	Offset int
}

func (s Segment) at(offset int) unsafe.Pointer { return s.At(s.Offset + offset) }

func (s Segment) clear(bytes int) { clear(s.bytes[s.Offset:][:bytes]) }

// Status returns the segment's status page.
func (s Segment) Status() *Status { return (*Status)(s.at(0)) }

// releaseAll gives up a reference to the block of each segment.
func releaseAll(segments []Segment) {
	for _, s := range segments {
		s.Release()
	}
}

// detachedFlag is 1 once the member with that local index will never touch the segment or its queues again. That member writes it.
func (s Segment) detachedFlag(index int) *atomic.Uint32 {
	return (*atomic.Uint32)(s.at(statusSize + 4*index))
}

// setDetached is a member's last touch of the segment.
func (s Segment) setDetached(index int) { s.detachedFlag(index).Store(1) }

func (s Segment) isDetached(index int) bool { return s.detachedFlag(index).Load() != 0 }
