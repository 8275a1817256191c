package ccl

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/element"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// withBuffers sets the call's element type and buffers, and returns args. Every call that has buffers goes through it.
// The collective and the op must be set before. From then on the call must use args, and not the slices,
// which may only stand for a binding's buffers. A v-variant's lists stay in elements until [Comm.do] converts them.
func withBuffers[T any](args *call.Args, dst, src []T) *call.Args {
	args.Dst.Data, args.Dst.Count = address(dst), len(dst)
	args.Src.Data, args.Src.Count = address(src), len(src)
	var isInSpec bool
	args.Type, isInSpec = dtype.Lookup[T]()
	if !isInSpec {
		setOtherType[T](args)
	}
	return args
}

// setOtherType completes withBuffers for a named type, a struct or an array.
func setOtherType[T any](args *call.Args) {
	info := resolve[T](&args.Dst, &args.Src)
	switch {
	case info.Unmovable != nil:
		args.RefuseType(info.Unmovable)
	case info.Irreducible != nil && args.Collective.Reduces() && args.Op != plan.FuncOp:
		args.RefuseType(info.Irreducible)
	default:
		args.SetElements(info.Type, info.Layout)
	}
}

// resolve describes the elements of buffers that were passed as slices of T. If those are slices
// of a foreign.Buffer, it also replaces each with the memory that it stands for.
func resolve[T any](buffers ...*call.Buffer) *element.Info {
	var info *element.Info
	_, isForeign := any((*T)(nil)).(*foreign.Buffer)
	for _, b := range buffers {
		if isForeign && b.Count > 0 {
			described := (*foreign.Buffer)(b.Data)
			b.Data, b.Count, info = described.Data, described.Count, described.Type
		}
	}
	if info == nil {
		return element.Of[T]()
	}
	return info
}

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func sizeOf[T any]() int {
	var p *T
	return int(unsafe.Sizeof(*p))
}
