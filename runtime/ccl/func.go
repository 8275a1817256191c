package ccl

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Func is a reduction of the caller's own. It must set each acc[i] to the combination of acc[i] and next[i].
// The two slices have the same length, which is not 0 and may be only a part of the call's.
//
// It is applied strictly in rank order: acc holds the result of the first ranks, and next the input of the rank
// after them. So it need be neither commutative nor associative. With recovery on, dead ranks are skipped.
//
// All ranks must pass the same function, since any rank may apply it to any element, and more than once. If its
// result depends only on acc[i] and next[i], all ranks get the same bits, apart from a struct's padding, whatever their placement.
// It must not change next, keep either slice or use the communicator. It may run on another goroutine.
//
// If it panics, the call fails on all ranks with the code Aborted, and so does the communicator. The error has the
// rank and the panic's value. To give up on purpose, panic with an error. runtime.Goexit, which t.Fatal calls,
// fails the call in the same way, and may also end the goroutine of a blocking call.
type Func[T any] func(acc, next []T)

// A FuncOption changes how a [Func] is applied.
type FuncOption struct{ width int }

// Width has a [Func] always get whole runs of n elements. It is for operands whose length is
// not known when the program is compiled, such as the k lowest values. The call's length must be a multiple of n.
// If a run is longer than a message, usually 64 KiB, the call takes memory for one run from each rank.
func Width(n int) FuncOption { return FuncOption{n} }

// AllReduceFunc is [AllReduce] by the caller's own function. T is any type without pointers.
func AllReduceFunc[T any](ctx context.Context, c *Comm, dst, src []T, f Func[T], opts ...FuncOption) error {
	args := call.Args{Collective: tuning.AllReduce}
	return c.do(ctx, withBuffers(withFunc(&args, f, opts), dst, src))
}

// ReduceFunc is [AllReduceFunc] with a result on root only. Other ranks' dst is ignored and may be nil.
func ReduceFunc[T any](ctx context.Context, c *Comm, dst, src []T, f Func[T], root int, opts ...FuncOption) error {
	args := call.Args{Collective: tuning.Reduce, Root: root}
	return c.do(ctx, withBuffers(withFunc(&args, f, opts), dst, src))
}

// ScanFunc is [Scan] by the caller's own function. T is any type without pointers.
func ScanFunc[T any](ctx context.Context, c *Comm, dst, src []T, f Func[T], opts ...FuncOption) error {
	args := call.Args{Collective: tuning.Scan}
	return c.do(ctx, withBuffers(withFunc(&args, f, opts), dst, src))
}

// ExclusiveScanFunc is [ExclusiveScan] by the caller's own function. T is any type without pointers.
// The first live rank gets T's zero value, which is never passed to f.
func ExclusiveScanFunc[T any](ctx context.Context, c *Comm, dst, src []T, f Func[T], opts ...FuncOption) error {
	args := call.Args{Collective: tuning.ExclusiveScan}
	return c.do(ctx, withBuffers(withFunc(&args, f, opts), dst, src))
}

// withFunc makes the call a reduction by f, and returns args. A nil f leaves a call that the checks refuse.
func withFunc[T any](args *call.Args, f Func[T], opts []FuncOption) *call.Args {
	args.Op = plan.FuncOp
	if f == nil {
		return args
	}
	args.Combiner, args.Width = combiner[T](f), 1
	if binding, is := any(f).(Func[foreign.Buffer]); is {
		args.Combiner = foreignCombiner(binding)
	}
	for _, option := range opts {
		args.Width = option.width
	}
	return args
}

// combiner implements call.Combiner. As it is only a function, its conversion to that interface does not allocate.
type combiner[T any] Func[T]

func (f combiner[T]) Combine(acc, next unsafe.Pointer, count int) {
	f(unsafe.Slice((*T)(acc), count), unsafe.Slice((*T)(next), count))
}

func (combiner[T]) MayExit() bool { return true }

// foreignCombiner is the combiner of a binding, whose slices only stand for the elements.
type foreignCombiner Func[foreign.Buffer]

func (f foreignCombiner) Combine(acc, next unsafe.Pointer, count int) {
	both := []foreign.Buffer{{Data: acc, Count: count}, {Data: next, Count: count}}
	f(both[:1], both[1:])
}

func (foreignCombiner) MayExit() bool { return false }
