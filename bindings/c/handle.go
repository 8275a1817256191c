//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"iter"
	"math"
	"sync"
	"sync/atomic"
)

// handleKind tells apart the handles of different tables.
type handleKind uint8

const (
	communicatorHandle handleKind = iota
	workHandle
	groupHandle
	parameterHandle
)

const handleKinds = C.HANDLE_KINDS

func (k handleKind) String() string {
	return [...]string{"communicator", "work", "group", "parameter handle"}[k]
}

// oneGeneration divides a handle in two. The lower half is its slot's index times handleKinds, plus its
// kind. The upper half counts the slot's uses. No handle is given out twice, so a stale one is always recognized.
const oneGeneration = 1 << 32

// handles maps C's handles to one kind of value. It is safe from any thread, and a lookup takes no lock.
type handles[T any] struct {
	kind handleKind
	// slots only grows. It is replaced under mu.
	slots atomic.Pointer[[]*slot[T]]

	mu   sync.Mutex
	free []*slot[T]
}

// slot is written under its table's lock.
type slot[T any] struct {
	handle atomic.Uintptr    // The latest that was given out. It changes only while value is nil.
	value  atomic.Pointer[T] // It is nil while the slot is free.
}

func (h *handles[T]) allSlots() []*slot[T] {
	if slots := h.slots.Load(); slots != nil {
		return *slots
	}
	return nil
}

func (h *handles[T]) add(value *T) C.uintptr_t {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.takeSlot()
	handle := s.handle.Add(oneGeneration)
	s.value.Store(value)
	return C.uintptr_t(handle)
}

// takeSlot returns a free slot. It needs the lock.
func (h *handles[T]) takeSlot() *slot[T] {
	if last := len(h.free) - 1; last >= 0 {
		s := h.free[last]
		h.free = h.free[:last]
		return s
	}
	s, slots := new(slot[T]), h.allSlots()
	s.handle.Store(uintptr(len(slots))*handleKinds + uintptr(h.kind))
	slots = append(slots, s)
	h.slots.Store(&slots)
	return s
}

func indexOf(handle C.uintptr_t) int { return int(handle % oneGeneration / handleKinds) }

// find returns nil for a handle that is not in the table.
func (h *handles[T]) find(handle C.uintptr_t) *T {
	slots := h.slots.Load()
	if slots == nil || indexOf(handle) >= len(*slots) {
		return nil
	}
	s := (*slots)[indexOf(handle)]
	// The value is read first, so that it cannot be that of a later handle.
	value := s.value.Load()
	if s.handle.Load() != uintptr(handle) {
		return nil
	}
	return value
}

func (h *handles[T]) notFound(handle C.uintptr_t) error {
	if handle == 0 {
		return invalid("the %v is NULL", h.kind)
	}
	return invalid("the %v has been destroyed, or did not come from goccl", h.kind)
}

func (h *handles[T]) get(handle C.uintptr_t) (*T, error) {
	if value := h.find(handle); value != nil {
		return value, nil
	}
	return nil, h.notFound(handle)
}

// remove makes a handle stale, and reports whether it was in the table.
func (h *handles[T]) remove(handle C.uintptr_t) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.find(handle) == nil {
		return false
	}
	s := h.allSlots()[indexOf(handle)]
	s.value.Store(nil)
	// A slot that has run out of handles is not used again.
	if s.handle.Load()/oneGeneration < math.MaxUint32 {
		h.free = append(h.free, s)
	}
	return true
}

// all yields each value.
func (h *handles[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, s := range h.allSlots() {
			if value := s.value.Load(); value != nil && !yield(value) {
				return
			}
		}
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
