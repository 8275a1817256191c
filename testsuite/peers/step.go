//go:build linux

package main

import (
	"math"
	"math/bits"
	"slices"
)

// root is the root of every collective that has one. It is ROOT in c/step.h.
const root = 0

// step is one rank's part in one collective at one size, in elements. Both
// loops are handed it ready-made, so they cannot differ in what they move.
type step struct {
	collective string
	size       int // bytes, as asked for
	dst, src   int // the buffers' lengths
	// dstCounts and srcCounts divide the buffers among the ranks. They are zeros
	// for a buffer that is not divided.
	dstCounts, srcCounts []int
	parts                []part  // what dst must hold, from its start
	first                int     // in twoshapes, the count of the first all-reduce
	inPlace              bool    // dst is src
	calls                int     // of the library, in one repeat
	repeats              int     // in each timed region
	growth               float64 // the last repeat's sum in place over the first one's
	dstOffset, srcOffset int     // from a page boundary
}

// fromFirstRoot is the source of a part that the first root of eachroot sends. It is FROM_FIRST_ROOT in c/step.h.
const fromFirstRoot = -1

// part is a stretch of one rank's src, or of the sum of all.
type part struct {
	from         int // a rank, fromFirstRoot, or the number of ranks plus k for the sum of all but the last k
	start, count int
}

// collective is one value of --collectives.
type collective struct {
	name      string
	uneven    bool
	onlySizes []int // unless it is nil, it replaces --sizes
	shape     func(s *step, j job)
}

// job is what a step's shape depends on.
type job struct {
	rank, ranks int
	total       int   // elements in a buffer that is not divided
	counts      []int // the blocks of one that is
}

var collectives = []collective{
	{name: "allreduce", shape: allReduceShape},
	{name: "broadcast", shape: broadcastShape},
	{name: "reduce", shape: atRoot(allReduceShape)},
	{name: "allgather", shape: gatherShape},
	{name: "reducescatter", shape: reduceScatterShape},
	{name: "gather", shape: atRoot(gatherShape)},
	{name: "scatter", shape: scatterShape},
	{name: "alltoall", shape: allToAllShape},
	{name: "sendrecv", shape: sendRecvShape},
	{name: "allgatherv", shape: gatherShape, uneven: true},
	{name: "reducescatterv", shape: reduceScatterShape, uneven: true},
	{name: "alltoallv", shape: allToAllShape, uneven: true},
	{name: "gatherv", shape: atRoot(gatherShape), uneven: true},
	{name: "scatterv", shape: scatterShape, uneven: true},
	{name: "scan", shape: scanShape(1)},
	{name: "exscan", shape: scanShape(0)},
	{name: "allreducefunc", shape: allReduceShape},
	{name: "barrier", shape: func(*step, job) {}, onlySizes: []int{0}},
	{name: "iallreduce", shape: allReduceShape},
	{name: "split", shape: allReduceShape},
	{name: "inplace", shape: inPlaceShape},
	{name: "twoshapes", shape: twoShapes},
	{name: "eachroot", shape: eachRootShape},
	{name: "pingpong", shape: pingPongShape},
	{name: "overlap", shape: allReduceShape, onlySizes: []int{8}},
}

// sizes returns the sizes at which c is timed, given those of --sizes.
func (c collective) sizes(asked []int) []int {
	if c.onlySizes != nil {
		return c.onlySizes
	}
	return asked
}

// collectiveNamed takes one of collectiveNames.
func collectiveNamed(name string) collective {
	return collectives[slices.Index(collectiveNames(), name)]
}

func collectiveNames() []string {
	var names []string
	for _, c := range collectives {
		names = append(names, c.name)
	}
	return names
}

// step divides size among the ranks, equally or with i+1 shares for block i. A
// share is rounded down, but is at least one element.
func (c collective) step(size, rank, ranks int) step {
	j := job{rank: rank, ranks: ranks, total: size / elementSize, counts: slices.Repeat([]int{1}, ranks)}
	if c.uneven {
		for i := range j.counts {
			j.counts[i] += i
		}
	}
	share := max(j.total/sum(j.counts), 1)
	for i := range j.counts {
		j.counts[i] *= share
	}
	s := step{collective: c.name, size: size, calls: 1, repeats: 1, growth: 1, dstCounts: make([]int, ranks), srcCounts: make([]int, ranks)}
	c.shape(&s, j)
	return s
}

// repeat sets the repeats that make about so many calls. It allows fewer if their sums in place could not be checked.
func (s *step) repeat(calls, ranks int) {
	s.repeats = (calls + s.calls - 1) / s.calls
	if s.collective == "inplace" {
		s.repeats, s.growth = exactRepeats(s.repeats, ranks)
	}
}

// exactRepeats returns how many of the wanted all-reduces in place stay exact and finite in float32, in any order
// of addition. Each after the first multiplies the sums by ranks, and growth is the product. Only the odd factor
// of ranks uses up the 24 bits of precision.
func exactRepeats(wanted, ranks int) (repeats int, growth float64) {
	n, odd := float64(ranks), float64(ranks>>bits.TrailingZeros(uint(ranks)))
	largest := period * n * (n + 1) / 2
	significand := largest
	for repeats, growth = 1, 1; repeats < wanted && significand*n <= 1<<24 && largest*growth*n <= math.MaxFloat32; repeats++ {
		significand *= odd
		growth *= n
	}
	return repeats, growth
}

// expect adds a part to dst.
func (s *step) expect(from, start, count int) {
	s.parts = append(s.parts, part{from, start, count})
	s.dst += count
}

func allReduceShape(s *step, j job) {
	s.src = j.total
	s.expect(j.ranks, 0, j.total)
}

func inPlaceShape(s *step, j job) {
	allReduceShape(s, j)
	s.inPlace = true
}

// twoShapes puts another all-reduce, about half as long, before the one that was asked for. Both are aligned alike.
func twoShapes(s *step, j job) {
	const aligned = offsetUnit / elementSize
	s.calls = 2
	s.first = (j.total/2/aligned + 1) * aligned
	if s.first == j.total {
		s.first += aligned
	}
	j.total += s.first
	allReduceShape(s, j)
}

// eachRootShape has one buffer, which every rank broadcasts once. The first root moves on by one with each timed region.
func eachRootShape(s *step, j job) {
	s.src, s.inPlace, s.calls = j.total, true, j.ranks
	s.expect(fromFirstRoot, 0, j.total)
}

// pingPongShape pairs each even rank with the next. A last rank without a partner does nothing.
func pingPongShape(s *step, j job) {
	if partner := j.rank ^ 1; partner < j.ranks {
		s.src = j.total
		s.expect(partner, 0, j.total)
	}
}

// scanShape sums the ranks before this one, and so many more. MPI leaves a sum of none undefined.
func scanShape(more int) func(*step, job) {
	return func(s *step, j job) {
		allReduceShape(s, j)
		s.parts[0].from += j.ranks - j.rank - more
		if j.rank+more == 0 {
			s.parts = nil
		}
	}
}

// broadcastShape has one buffer: src on the root, and dst on the others.
func broadcastShape(s *step, j job) {
	if j.rank == root {
		s.src = j.total
	} else {
		s.expect(root, 0, j.total)
	}
}

func sendRecvShape(s *step, j job) {
	s.src = j.total
	s.expect((j.rank+j.ranks-1)%j.ranks, 0, j.total)
}

func gatherShape(s *step, j job) {
	s.src, s.dstCounts = j.counts[j.rank], j.counts
	for rank, count := range j.counts {
		s.expect(rank, 0, count)
	}
}

func reduceScatterShape(s *step, j job) {
	s.src, s.srcCounts = sum(j.counts), j.counts
	s.expect(j.ranks, sum(j.counts[:j.rank]), j.counts[j.rank])
}

func scatterShape(s *step, j job) {
	reduceScatterShape(s, j)
	s.parts[0].from = root
	if j.rank != root {
		s.src = 0
	}
}

// allToAllShape rotates the blocks, so that each rank keeps the first.
func allToAllShape(s *step, j job) {
	sentBy := func(rank int) []int { return slices.Concat(j.counts[j.ranks-rank:], j.counts[:j.ranks-rank]) }
	s.src = sum(j.counts)
	s.srcCounts = sentBy(j.rank)
	for rank := range j.ranks {
		counts := sentBy(rank)
		s.dstCounts[rank] = counts[j.rank]
		s.expect(rank, sum(counts[:j.rank]), counts[j.rank])
	}
}

// atRoot gives only the root the result that every rank has in everywhere.
func atRoot(everywhere func(*step, job)) func(*step, job) {
	return func(s *step, j job) {
		everywhere(s, j)
		if j.rank != root {
			s.dst, s.parts = 0, nil
		}
	}
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}
