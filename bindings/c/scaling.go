//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// scaling is an op that gocclRedOpCreatePreMulSum has made.
type scaling struct {
	dtype  dtype.Type
	factor [2]uint64 // The element is in its first bytes.
}

//export goRedOpCreatePreMulSum
func goRedOpCreatePreMulSum(t *C.thread_t, place *C.gocclRedOp_t, scalar unsafe.Pointer, number C.int, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		element, err := describedType(number)
		if err != nil {
			return err
		}
		if element.Layout != 0 {
			return invalid("%v is a struct, which cannot be multiplied", element)
		}
		s := &scaling{dtype: element.Type}
		if scalar == nil || place == nil {
			return invalid("op or scalar is NULL")
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&s.factor)), s.dtype.Size()), unsafe.Slice((*byte)(scalar), s.dtype.Size()))
		*place = c.addOp(s)
		return nil
	})
}

// check returns an error unless a call can use the op.
func (s *scaling) check(k *call) error {
	switch {
	case s.dtype != k.dtype:
		return invalid("the PreMulSum op was made for %v, not %v", s.dtype, k.dtype)
	case k.vVariant:
		return invalid("a call with a count for each rank cannot use a PreMulSum op")
	case k.collective.IsScan():
		return invalid("a scan cannot use a PreMulSum op")
	}
	return nil
}

func issueScaled[T ccl.Reducible](ctx context.Context, c *ccl.Comm, k *call, dst, src []T) error {
	factor := *(*T)(unsafe.Pointer(&k.scaling.factor))
	if k.collective == tuning.Reduce {
		return ccl.ReduceScaled(ctx, c, dst, src, factor, k.root)
	}
	if k.collective == tuning.ReduceScatter {
		return ccl.ReduceScatterScaled(ctx, c, dst, src, factor)
	}
	return ccl.AllReduceScaled(ctx, c, dst, src, factor)
}
