package oracle

import "github.com/goccl/goccl/generated/tuning"

// reference says what one rank passes to a call, and what it must get.
type reference struct {
	src, result []byte
	// ignoresDst and ignoresSrc mark a buffer that the call may not touch, and that may be nil.
	ignoresDst, ignoresSrc bool
	// own is the offset in bytes of the shorter buffer in the longer, in place.
	own int
}

func total(counts []int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// repeat appends count elements of the endless repetition of one period, from element start on.
func (k Call) repeat(to, one []byte, start, count int) []byte {
	size := k.Type.Size()
	for at, left := (k.Seed+start)%period*size, count*size; left > 0; at = 0 {
		piece := one[at:min(at+left, len(one))]
		to = append(to, piece...)
		left -= len(piece)
	}
	return to
}

func (k Call) reference(v *values, rank int) reference {
	n := len(v.inputs)
	counts := k.counts(rank, n)
	whole, before := total(counts), total(counts[:rank])
	window := func(one []byte, start, count int) []byte {
		return k.repeat(make([]byte, 0, count*k.Type.Size()), one, start, count)
	}
	mine, own := v.inputs[rank], before*k.Type.Size()

	var r reference
	switch k.Collective {
	case tuning.AllReduce, tuning.Reduce:
		r = reference{src: window(mine, 0, k.Count), result: window(v.reduced, 0, k.Count)}
		r.ignoresDst = k.Collective == tuning.Reduce && rank != k.Root
	case tuning.Scan:
		r = reference{src: window(mine, 0, k.Count), result: window(v.prefix(rank+1), 0, k.Count)}
	case tuning.ExclusiveScan:
		r = reference{src: window(mine, 0, k.Count), result: window(v.prefix(rank), 0, k.Count)}
	case tuning.ReduceScatter:
		r = reference{src: window(mine, 0, whole), result: window(v.reduced, before, counts[rank]), own: own}
	case tuning.Scatter:
		r = reference{src: window(mine, 0, whole), result: window(v.inputs[k.Root], before, counts[rank]), own: own}
		r.ignoresSrc = rank != k.Root
	case tuning.AllGather, tuning.Gather:
		r = reference{src: window(mine, 0, counts[rank]), result: make([]byte, 0, whole*k.Type.Size()), own: own}
		for peer, input := range v.inputs {
			r.result = k.repeat(r.result, input, 0, counts[peer])
		}
		r.ignoresDst = k.Collective == tuning.Gather && rank != k.Root
	case tuning.AllToAll:
		r = reference{src: window(mine, 0, whole), result: make([]byte, 0, whole*k.Type.Size())}
		for peer, input := range v.inputs {
			theirs := k.counts(peer, n)
			r.result = k.repeat(r.result, input, total(theirs[:rank]), theirs[rank])
		}
	case tuning.Broadcast, tuning.Send:
		from := k.Root
		if k.Tagged {
			from = (rank - k.Root + n) % n
		}
		r = reference{src: window(mine, 0, k.Count), result: window(v.inputs[from], 0, k.Count)}
	case tuning.Barrier, tuning.Recv, tuning.Split:
	}
	return r
}

// oneBuffer reports whether dst and src overlap.
func (k Call) oneBuffer() bool {
	if k.Collective == tuning.Broadcast || k.Collective == tuning.Send {
		return !k.Tagged
	}
	return k.InPlace
}
