//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"sync/atomic"

	"github.com/goccl/goccl/runtime/ccl"
)

const firstMadeOp = C.FIRST_MADE_OP

var opsMade atomic.Int64

// addOp returns the number of a new op.
func (c *communicator) addOp(op any) C.gocclRedOp_t {
	for {
		// The numbers wrap round, so one may still be in use.
		number := C.int(firstMadeOp + opsMade.Add(1)%(C.gocclMaxRedOp-firstMadeOp))
		if _, taken := c.ops.LoadOrStore(number, op); !taken {
			return C.gocclRedOp_t(number)
		}
	}
}

//export goRedOpDestroy
func goRedOpDestroy(t *C.thread_t, op C.int, handle C.uintptr_t) C.int {
	return communicators.with(t, handle, func(c *communicator) error {
		if _, found := c.ops.LoadAndDelete(op); !found {
			return invalid("op %d was not made for this communicator, or has been destroyed", op)
		}
		return nil
	})
}

func isSpecOp(number C.int) bool { return number >= 0 && number < firstMadeOp }

func (k *call) readOp(c *communicator, number C.int) error {
	if isSpecOp(number) {
		k.op = ccl.Op(number)
		return nil
	}
	made, _ := c.ops.Load(number)
	switch op := made.(type) {
	case *scaling:
		k.scaling = op
		return op.check(k)
	case *function:
		k.function = op
		return op.check(k)
	}
	return invalid("%d is not an op of this communicator", number)
}
