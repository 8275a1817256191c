//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
	"sync/atomic"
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

// firstScaling is the lowest number that such an op can have. It is above every op of the spec.
const firstScaling = math.MaxUint8 + 1

var scalingsMade atomic.Int64

//export goRedOpCreatePreMulSum
func goRedOpCreatePreMulSum(t *C.thread_t, place *C.gocclRedOp_t, scalar unsafe.Pointer, number C.int, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) (err error) {
		s := new(scaling)
		if s.dtype, err = typeOf(number); err != nil {
			return err
		}
		if scalar == nil || place == nil {
			return invalid("op or scalar is NULL")
		}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&s.factor)), s.dtype.Size()), unsafe.Slice((*byte)(scalar), s.dtype.Size()))
		for {
			// The numbers wrap round, so one may still be in use.
			op := C.int(firstScaling + scalingsMade.Add(1)%(C.gocclMaxRedOp-firstScaling))
			if _, taken := c.scalings.LoadOrStore(op, s); !taken {
				*place = C.gocclRedOp_t(op)
				return nil
			}
		}
	})
}

//export goRedOpDestroy
func goRedOpDestroy(t *C.thread_t, op C.int, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if _, found := c.scalings.LoadAndDelete(op); !found {
			return invalid("op %d was not made for this communicator, or has been destroyed", op)
		}
		return nil
	})
}

func (k *call) readOp(c *communicator, op C.int) error {
	if op >= 0 && op < firstScaling {
		k.op = ccl.Op(op)
		return nil
	}
	s, _ := c.scalings.Load(op)
	k.scaling, _ = s.(*scaling)
	switch {
	case k.scaling == nil:
		return invalid("%d is not an op of this communicator", op)
	case k.scaling.dtype != k.dtype:
		return invalid("the PreMulSum op was made for %v, not %v", k.scaling.dtype, k.dtype)
	case k.vVariant:
		return invalid("a call with a count for each rank cannot use a PreMulSum op")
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
