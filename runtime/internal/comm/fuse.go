package comm

import (
	"context"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// fuser turns a run of small all-reduces into one, on a buffer of its own.
type fuser struct {
	buffer  []uint64
	written []span // by the calls of the run; ascending and apart
}

type span struct{ from, to uintptr }

func spanOf(b Buffer, size int) span {
	return span{uintptr(b.Data), uintptr(b.Data) + uintptr(b.Count*size)}
}

func bytesOf(b Buffer, size int) []byte { return unsafe.Slice((*byte)(b.Data), b.Count*size) }

// runAll carries out checked collectives in order.
func (c *Comm) runAll(ctx context.Context, requests []Request) (err error) {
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
func (f *fuser) fusible(requests []Request) int {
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
			if from, to := f.overlapping(spanOf(r.Src, size)); from < to {
				return i
			}
			f.write(spanOf(r.Dst, size))
		}
	}
	return len(requests)
}

// overlapping returns the indices of the written spans that overlap s.
func (f *fuser) overlapping(s span) (from, to int) {
	from = len(f.written)
	if from == 0 || f.written[from-1].to <= s.from {
		return from, from
	}
	if s.to <= f.written[0].from {
		return 0, 0
	}
	from, _ = slices.BinarySearchFunc(f.written, s.from, func(w span, at uintptr) int {
		if w.to <= at {
			return -1
		}
		return 1
	})
	for to = from; to < len(f.written) && f.written[to].from < s.to; {
		to++
	}
	return from, to
}

func (f *fuser) write(s span) {
	if last := len(f.written) - 1; last >= 0 && f.written[last].to == s.from {
		f.written[last].to = s.to
		return
	}
	from, to := f.overlapping(s)
	if from < to {
		s = span{min(s.from, f.written[from].from), max(s.to, f.written[to-1].to)}
	}
	f.written = slices.Replace(f.written, from, to, s)
}

func (c *Comm) runFused(ctx context.Context, requests []Request) error {
	if c.fuser.buffer == nil {
		c.fuser.buffer = make([]uint64, tuning.FuseTotal.Value()/8+1)
	}
	all := Request{Collective: tuning.AllReduce, Type: requests[0].Type, Op: requests[0].Op, fused: len(requests)}
	all.Src.Data = unsafe.Pointer(&c.fuser.buffer[0])
	size := all.Type.Size()
	buffer := unsafe.Slice((*byte)(all.Src.Data), 8*len(c.fuser.buffer))
	for i := range requests {
		src := requests[i].Src
		copy(buffer[all.Src.Count*size:], bytesOf(src, size))
		all.Src.Count += src.Count
		all.detail = plan.Digest(all.detail, uint64(src.Count))
	}
	all.Dst = all.Src
	if err := c.run(ctx, &all); err != nil {
		return err
	}
	for i := range requests {
		buffer = buffer[copy(bytesOf(requests[i].Dst, size), buffer):]
	}
	return nil
}
