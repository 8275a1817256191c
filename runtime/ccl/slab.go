package ccl

import "sync/atomic"

// slab hands out zero values that it allocates many at a time. None is used twice, so a handle
// that a program has kept cannot reach a later call. It is safe from any goroutine.
type slab[T any] struct{ current atomic.Pointer[slabBlock[T]] }

type slabBlock[T any] struct {
	taken  atomic.Uint32
	values [30]T // With so many, a block of either type nearly fills a size class.
}

func (s *slab[T]) take() *T {
	for {
		block := s.current.Load()
		if block != nil {
			if i := block.taken.Add(1) - 1; i < uint32(len(block.values)) {
				return &block.values[i]
			}
		}
		s.current.CompareAndSwap(block, new(slabBlock[T]))
	}
}
