//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"iter"
	"sync"
	"sync/atomic"
)

// lastHandle counts the handles of all kinds. None is used twice, so a stale one is always recognized.
var lastHandle atomic.Uintptr

// handles maps C's handles to one kind of value.
type handles[T any] struct {
	kind   string
	values sync.Map
}

func (h *handles[T]) add(value *T) C.uintptr_t {
	handle := C.uintptr_t(lastHandle.Add(1))
	h.values.Store(handle, value)
	return handle
}

func (h *handles[T]) get(handle C.uintptr_t) (*T, error) {
	if value, ok := h.values.Load(handle); ok {
		return value.(*T), nil
	}
	if handle == 0 {
		return nil, invalid("the %s is NULL", h.kind)
	}
	return nil, invalid("the %s has been destroyed, or did not come from goccl", h.kind)
}

func (h *handles[T]) remove(handle C.uintptr_t) { h.values.Delete(handle) }

// all yields each value.
func (h *handles[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		h.values.Range(func(_, value any) bool { return yield(value.(*T)) })
	}
}

// with is the body of an entry point that takes one such handle. It looks the handle up, and passes its value to f.
func (h *handles[T]) with(t *C.thread_t, handle C.uintptr_t, f func(*T) error) C.int {
	return serve(t, func() error {
		value, err := h.get(handle)
		if err != nil {
			return err
		}
		return f(value)
	})
}
