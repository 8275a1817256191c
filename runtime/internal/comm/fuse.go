package comm

import (
	"context"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// fuser turns a run of small all-reduces into one, on a buffer of its own.
type fuser struct {
	buffer  []uint64
	written []call.Span // by the calls of the run; ascending and apart
}

// runAll carries out checked collectives in order.
func (c *Comm) runAll(ctx context.Context, requests []call.Args) (err error) {
	for len(requests) > 0 && err == nil {
		n := max(c.fuser.fusible(requests), 1)
		if n == 1 {
			err = c.run(ctx, &requests[0])
		} else {
			err = c.runFused(ctx, requests[:n])
		}
		requests = requests[n:]
	}
	return err
}

// fusible counts the leading requests that can travel as one. A call that reads
// what an earlier one writes has to wait for it.
func (f *fuser) fusible(requests []call.Args) int {
	first, size, total := &requests[0], requests[0].Type.Size(), 0
	f.written = f.written[:0]
	for i := range requests {
		r := &requests[i]
		bytes := r.Src.Count * size
		total += bytes
		if r.Collective != tuning.AllReduce || r.Scaled || r.Type != first.Type || r.Op != first.Op || i == plan.MaxRoot ||
			int64(bytes) > tuning.FuseLimit.Value() || int64(total) > tuning.FuseTotal.Value() {
			return i
		}
		if bytes > 0 {
			if from, to := f.overlapping(r.Src.Span(size)); from < to {
				return i
			}
			f.write(r.Dst.Span(size))
		}
	}
	return len(requests)
}

// overlapping returns the indices of the written spans that overlap s.
func (f *fuser) overlapping(s call.Span) (from, to int) {
	from = len(f.written)
	if from == 0 || f.written[from-1].To <= s.From {
		return from, from
	}
	if s.To <= f.written[0].From {
		return 0, 0
	}
	from, _ = slices.BinarySearchFunc(f.written, s.From, func(w call.Span, at uintptr) int {
		if w.To <= at {
			return -1
		}
		return 1
	})
	for to = from; to < len(f.written) && f.written[to].From < s.To; {
		to++
	}
	return from, to
}

func (f *fuser) write(s call.Span) {
	if last := len(f.written) - 1; last >= 0 && f.written[last].To == s.From {
		f.written[last].To = s.To
		return
	}
	from, to := f.overlapping(s)
	if from < to {
		s = call.Span{From: min(s.From, f.written[from].From), To: max(s.To, f.written[to-1].To)}
	}
	f.written = slices.Replace(f.written, from, to, s)
}

func (c *Comm) runFused(ctx context.Context, requests []call.Args) error {
	if c.fuser.buffer == nil {
		c.fuser.buffer = make([]uint64, tuning.FuseTotal.Value()/8+1)
	}
	all := call.Args{Collective: tuning.AllReduce, Type: requests[0].Type, Op: requests[0].Op, Fused: len(requests)}
	all.Src.Data = unsafe.Pointer(&c.fuser.buffer[0])
	size := all.Type.Size()
	buffer := unsafe.Slice((*byte)(all.Src.Data), 8*len(c.fuser.buffer))
	for i := range requests {
		src := requests[i].Src
		copy(buffer[all.Src.Count*size:], src.Bytes(size))
		all.Src.Count += src.Count
		all.Detail = plan.Digest(all.Detail, uint64(src.Count))
	}
	all.Dst = all.Src
	if err := c.run(ctx, &all); err != nil {
		return err
	}
	for i := range requests {
		buffer = buffer[copy(requests[i].Dst.Bytes(size), buffer):]
	}
	return nil
}
