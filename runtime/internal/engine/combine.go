package engine

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// stride is the bytes that the slower paths in this file handle at a time.
const stride = 4096

// combine folds one piece of the step's sources, which are in e.srcs, into dsts.
func (e *Engine) combine(s *plan.Step, c *Call, dsts []unsafe.Pointer, bytes int) {
	if len(s.Srcs) == 1 && len(dsts) == 1 && !c.Stream {
		if dsts[0] != e.srcs[0] {
			memops.Copy(dsts[0], e.srcs[0], bytes)
		}
		return
	}
	// Fields are set one by one: a copy of the struct would wait for these stores.
	a := &e.args
	a.Srcs, a.Dsts = e.srcs[:len(s.Srcs)], dsts
	a.Stream, a.Weight, a.Divisor, a.Prefetch = 0, 0, 0, prefetches(bytes)
	for c.Stream && a.Stream < len(dsts) && isOutput(s.Dsts[a.Stream].Place) {
		a.Stream++
	}
	if len(s.Srcs) == 1 {
		if dsts[0] == e.srcs[0] {
			a.Dsts, a.Stream = dsts[1:], 0 // in place, it is there already
		}
		if a.Count = bytes; len(a.Dsts) > 0 {
			e.copier.Run(a)
		}
		return
	}
	a.Count = bytes / c.Size
	if c.Op == dtype.Avg {
		e.average(s, c)
	} else {
		c.Reduce.Run(a)
	}
}

func prefetches(bytes int) bool { return int64(bytes) >= tuning.PrefetchFrom.Value() }

func isOutput(p plan.Place) bool { return p == plan.Output || p == plan.PeerOutput }

// average leaves a partial result as a sum or, where that could overflow a narrow float, as a mean.
func (e *Engine) average(s *plan.Step, c *Call) {
	for _, o := range s.Srcs {
		e.args.Divisor += int(o.Weight)
	}
	switch {
	case !c.Type.IsNarrowFloat() && e.args.Divisor < len(e.links):
		sum, _ := kernels.For(e.tier, c.Type, dtype.Sum)
		sum.Run(&e.args)
	case !c.Type.IsNarrowFloat():
		c.Reduce.Run(&e.args)
	case e.args.Divisor == int(s.Srcs[0].Weight)+len(s.Srcs)-1:
		e.args.Weight = int(s.Srcs[0].Weight)
		c.Reduce.Run(&e.args)
	default:
		e.weighMeans(s, c)
	}
}

// weighMeans averages narrow floats whose sources all have weights, in float32.
func (e *Engine) weighMeans(s *plan.Step, c *Call) {
	const most = stride / 4
	both := unsafe.Slice((*float32)(e.means.of(2*stride)), 2*most)
	for from := 0; from < e.args.Count; from += most {
		n := min(most, e.args.Count-from)
		sums, values := both[:n], both[most:most+n]
		for i, o := range s.Srcs {
			compress.Widen(values, unsafe.Add(e.srcs[i], from*c.Size), c.Type)
			for k, v := range values {
				if v = float32(v * float32(o.Weight)); i > 0 { // the conversion forbids a fused add
					v += sums[k]
				}
				sums[k] = v
			}
		}
		for k := range sums {
			sums[k] /= float32(e.args.Divisor)
		}
		for _, dst := range e.args.Dsts {
			compress.Narrow(unsafe.Add(dst, from*c.Size), sums, c.Type)
		}
	}
}

// scale returns a copy of the bytes at src, multiplied by the call's factor.
func (e *Engine) scale(c *Call, src unsafe.Pointer, bytes int) unsafe.Pointer {
	factors := unsafe.Slice((*byte)(e.factors.of(stride)), min(bytes, stride))
	for n := copy(factors, unsafe.Slice((*byte)(c.Factor), c.Size)); n < len(factors); {
		n += copy(factors[n:], factors[:n])
	}
	scaled := e.scaled.of(bytes)
	product, _ := kernels.For(e.tier, c.Type, dtype.Prod)
	for from := 0; from < bytes; from += stride {
		product.Run(&kernels.Args{
			Srcs:  []unsafe.Pointer{unsafe.Add(src, from), unsafe.Pointer(&factors[0])},
			Dsts:  []unsafe.Pointer{unsafe.Add(scaled, from)},
			Count: min(stride, bytes-from) / c.Size,
		})
	}
	return scaled
}

// combineLossy is combine for a step that may have a Lossy source or destination, or both.
func (e *Engine) combineLossy(s *plan.Step, c *Call, bytes int) {
	isLossy := func(o plan.Operand) bool { return o.Place == plan.Compressed }
	from, to := slices.IndexFunc(s.Srcs, isLossy), slices.IndexFunc(s.Dsts, isLossy)
	count := bytes / c.Size
	var message unsafe.Pointer // what the other destinations are decoded from
	if from >= 0 && len(s.Srcs) == 1 {
		if message = e.srcs[from]; to >= 0 {
			size := compress.Size(count, c.Wire)
			copy(unsafe.Slice((*byte)(e.dsts[to]), size), unsafe.Slice((*byte)(message), size))
		}
	} else {
		if from >= 0 {
			decoded := e.decoded.of(bytes)
			compress.Decode(decoded, e.srcs[from], count, c.Type, c.Wire)
			e.srcs[from] = decoded
		}
		if to < 0 {
			e.combine(s, c, e.dsts[:len(s.Dsts)], bytes)
			return
		}
		message, e.dsts[to] = e.dsts[to], e.plain.of(bytes)
		e.combine(s, c, e.dsts[to:to+1], bytes)
		compress.Encode(message, e.dsts[to], count, c.Type, c.Wire)
	}
	for i := range s.Dsts {
		if i != to {
			compress.Decode(e.dsts[i], message, count, c.Type, c.Wire)
		}
	}
}
