//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/foreign"
)

// function is an op that gocclRedOpCreate has made.
type function struct {
	address, user C.uintptr_t
	width         int
}

//export goRedOpCreate
func goRedOpCreate(t *C.thread_t, place *C.gocclRedOp_t, address, user C.uintptr_t, width C.size_t, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		switch {
		case place == nil || address == 0:
			return invalid("op or function is NULL")
		case width == 0:
			return invalid("the width is 0, and must be at least 1")
		}
		*place = c.addOp(&function{address, user, countOf(width)})
		return nil
	})
}

// check returns an error unless a call can use the op.
func (*function) check(k *call) error {
	if k.collective == tuning.ReduceScatter {
		return invalid("a reduce-scatter cannot use an op from gocclRedOpCreate")
	}
	return nil
}

// apply calls the function. It reports a failure by a panic with an error, as a ccl.Func must.
func (f *function) apply(acc, next buffer) {
	if reason := C.apply_function(f.address, acc.data, next.data, C.size_t(acc.count), f.user); reason != nil {
		panic(errors.New(C.GoString(reason)))
	}
}

// operandOf returns the elements that a ccl.Func has been given.
func operandOf[T any](s []T) buffer {
	if described, is := any(&s[0]).(*foreign.Buffer); is {
		return buffer{described.Data, described.Count}
	}
	return buffer{unsafe.Pointer(&s[0]), len(s)}
}

func issueByFunction[T any](ctx context.Context, c *ccl.Comm, k *call, dst, src []T) error {
	op, width := k.function, ccl.Width(k.function.width)
	f := func(acc, next []T) { op.apply(operandOf(acc), operandOf(next)) }
	switch k.collective { //nolint:exhaustive // check has refused the others.
	case tuning.AllReduce:
		return ccl.AllReduceFunc(ctx, c, dst, src, f, width)
	case tuning.Reduce:
		return ccl.ReduceFunc(ctx, c, dst, src, f, k.root, width)
	case tuning.Scan:
		return ccl.ScanFunc(ctx, c, dst, src, f, width)
	case tuning.ExclusiveScan:
		return ccl.ExclusiveScanFunc(ctx, c, dst, src, f, width)
	}
	return errcode.Internal
}
