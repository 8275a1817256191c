package benchcmd

import "slices"

// blockAlign is the bytes to which nccl-tests rounds a rank's block down.
const blockAlign = 16

// setting is all that a layout depends on.
type setting struct {
	rank, ranks, root int
	total             int // the most elements that the longer buffer may have
	size              int // bytes in an element
	inPlace           bool
}

// layout is one rank's buffers in one call, in elements.
type layout struct {
	total    int  // in the longer buffer of any rank
	count    int  // for the table: a rank's block if all are equal, else total
	dst, src span // within total elements, so that in place they can share them
	// dstCounts and srcCounts divide the buffers among the ranks.
	dstCounts, srcCounts []int
	parts                []part // what dst must hold, from its start
}

type span struct{ start, count int }

// part is a span of one rank's src, or of the reduction of all.
type part struct {
	from int // a rank, or allRanks
	span
}

const allRanks = -1

// blocks divides a buffer among the ranks. The layout has only total and count.
type blocks func(s setting) (layout, []int)

func evenBlocks(s setting) (layout, []int) {
	block := s.total / s.ranks
	block -= block % (blockAlign / s.size)
	return layout{total: block * s.ranks, count: block}, slices.Repeat([]int{block}, s.ranks)
}

// unevenBlocks makes block i about i+1 times as long as the first.
func unevenBlocks(s setting) (layout, []int) {
	shares := s.ranks * (s.ranks + 1) / 2
	start := func(i int) int {
		before := i * (i + 1) / 2
		return s.total/shares*before + int(int64(s.total%shares)*int64(before)/int64(shares))
	}
	counts := make([]int, s.ranks)
	for i := range counts {
		counts[i] = start(i+1) - start(i)
	}
	return layout{total: s.total, count: s.total}, counts
}

// block returns where block i lies.
func block(counts []int, i int) span {
	start := 0
	for _, count := range counts[:i] {
		start += count
	}
	return span{start, counts[i]}
}

// wholeLayout has buffers of the full size, and expects one part.
func wholeLayout(s setting, from int) layout {
	all := span{0, s.total}
	return layout{total: s.total, count: s.total, dst: all, src: all, parts: []part{{from, all}}}
}

func allReduceLayout(s setting) layout { return wholeLayout(s, allRanks) }

func sendRecvLayout(s setting) layout { return wholeLayout(s, (s.rank+s.ranks-1)%s.ranks) }

func broadcastLayout(s setting) layout { return wholeLayout(s, s.root) }

func gatherLayout(divide blocks) func(setting) layout {
	return func(s setting) layout {
		l, counts := divide(s)
		l.dst, l.src, l.dstCounts = span{0, l.total}, block(counts, s.rank), counts
		for rank, count := range counts {
			l.parts = append(l.parts, part{rank, span{0, count}})
		}
		return l
	}
}

func reduceScatterLayout(divide blocks) func(setting) layout {
	return func(s setting) layout {
		l, counts := divide(s)
		l.dst, l.src, l.srcCounts = block(counts, s.rank), span{0, l.total}, counts
		l.parts = []part{{allRanks, l.dst}}
		return l
	}
}

func scatterLayout(divide blocks) func(setting) layout {
	return func(s setting) layout {
		l := reduceScatterLayout(divide)(s)
		l.parts[0].from = s.root
		return l
	}
}

// exclusiveScanLayout expects nothing of the first rank, whose result comes from no input.
func exclusiveScanLayout(s setting) layout {
	l := allReduceLayout(s)
	if s.rank == 0 {
		l.parts = nil
	}
	return l
}

// allToAllLayout rotates the blocks from rank to rank, so that each sends and
// receives the same total. In place, a pair must exchange equal blocks.
func allToAllLayout(divide blocks) func(setting) layout {
	return func(s setting) layout {
		l, counts := divide(s)
		sentBy := func(rank int) []int {
			if !s.inPlace {
				rank = s.ranks - rank
			}
			return slices.Concat(counts[rank:], counts[:rank])
		}
		l.dst, l.src, l.srcCounts = span{0, l.total}, span{0, l.total}, sentBy(s.rank)
		for rank := range s.ranks {
			received := block(sentBy(rank), s.rank)
			l.dstCounts = append(l.dstCounts, received.count)
			l.parts = append(l.parts, part{rank, received})
		}
		return l
	}
}
