//go:build linux

package main

import (
	"math"
	"math/rand/v2"
)

// offsetUnit is the alignment in bytes that malloc gives.
const offsetUnit = 16

// seed decides the matrix's sizes and offsets. A draw does not depend on the
// others, so a run of some cases repeats them as the whole matrix has them.
type seed uint64

// band is a range of sizes in bytes, with both ends.
type band struct{ from, to int }

var (
	kindBands      = []band{{16, 100}, {1000, 8000}, {50_000, 300_000}, {1 << 20, 4 << 20}}
	allReduceBands = []band{
		{8, 8}, {12, 124}, {128, 2044}, {2 << 10, 32<<10 - 4}, {32 << 10, 512<<10 - 4},
		{512 << 10, 8<<20 - 4}, {8 << 20, 64 << 20}, {128 << 20, 128 << 20},
	}
)

func (s seed) source(a, b int) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s), uint64(a)<<32^uint64(b)))
}

// sizes draws a whole number of elements from each band, with a uniform logarithm.
func (s seed) sizes(bands []band) (sizes []int) {
	for _, b := range bands {
		size := float64(b.from) * math.Pow(float64(b.to)/float64(b.from), s.source(b.from, b.to).Float64())
		sizes = append(sizes, int(math.Round(size/elementSize))*elementSize)
	}
	return sizes
}

// offsets draws how many elements after a page boundary a rank's buffers start. They are 0 if s is.
func (s seed) offsets(size, rank int) (dst, src int) {
	if s == 0 {
		return 0, 0
	}
	source := s.source(size, rank)
	draw := func() int { return source.IntN(pageSize/offsetUnit) * offsetUnit / elementSize }
	return draw(), draw()
}
