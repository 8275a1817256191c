package comm

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// fuser turns consecutive small all-reduces into one, on a buffer of its own.
type fuser struct {
	buffer  []uint64
	written []call.Span // What the calls so far write. The spans ascend and do not overlap.
	// fused is the call that stands for calls. calls is nil unless that is running.
	fused call.Args
	calls []call.Args
}

// fuse returns the call to make next, and how many of the given ones it stands for. unfuse must follow it.
func (f *fuser) fuse(calls []call.Args) (next *call.Args, count int) {
	if len(calls) > 1 {
		count = f.fusible(calls)
	}
	if count < 2 {
		return &calls[0], 1
	}
	if f.buffer == nil {
		f.buffer = make([]uint64, tuning.FuseTotal.Value()/8+1)
	}
	f.calls = calls[:count]
	a, size := &f.fused, calls[0].Type.Size()
	*a = call.Args{Collective: tuning.AllReduce, Type: calls[0].Type, Op: calls[0].Op, Fused: int32(count)}
	a.Src.Data = unsafe.Pointer(&f.buffer[0])
	for i := range f.calls {
		src, start := f.calls[i].Src, a.Src.Count*size
		a.Src.Count += src.Count
		copy(a.Src.Bytes(size)[start:], src.Bytes(size))
		a.Detail = plan.Digest(a.Detail, uint64(src.Count))
	}
	a.Dst = a.Src
	return a, count
}

// unfuse gives each call its part of the result, if the fused call has succeeded.
func (f *fuser) unfuse(succeeded bool) {
	if f.calls == nil {
		return
	}
	size := f.fused.Type.Size()
	rest := f.fused.Dst.Bytes(size)
	for i := 0; succeeded && i < len(f.calls); i++ {
		n := copy(f.calls[i].Dst.Bytes(size), rest)
		rest = rest[n:]
	}
	f.calls = nil
}

// fusible counts the leading calls that can travel as one. A call that reads
// what an earlier one writes has to wait for it.
func (f *fuser) fusible(calls []call.Args) int {
	first, size, total := &calls[0], calls[0].Type.Size(), 0
	f.written = f.written[:0]
	for i := range calls {
		r := &calls[i]
		bytes := r.Src.Count * size
		total += bytes
		if r.Collective != tuning.AllReduce || r.Scaled || r.Combiner != nil || r.Type != first.Type || r.Op != first.Op || i == plan.MaxRoot ||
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
	return len(calls)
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
	to = from
	for to < len(f.written) && f.written[to].From < s.To {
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
