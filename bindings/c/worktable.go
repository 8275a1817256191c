//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"sync/atomic"
	"unsafe"
)

var works = workTable{handles: handles[work]{kind: workHandle}}

// workTable maps handles to works. Entering Go takes as long as a small call does, so a work of one part that has
// succeeded moves to a cell of succeeded_works, where entry.c can wait for it and destroy it by itself.
//
// A handle is in one place at a time. Go fills an empty cell, under the table's lock. Whoever
// empties it again, in C or in Go, does so by compare-and-swap and has destroyed the work.
type workTable struct {
	handles[work]
	// succeeded has the one part of the work whose handle is, or last was, in each cell. The table's lock guards it.
	succeeded [C.SUCCEEDED_CELLS]startedCalls
}

func cell(index C.uintptr_t) *atomic.Uintptr {
	return (*atomic.Uintptr)(unsafe.Pointer(&C.succeeded_works[index]))
}

// addSucceeded returns a handle for calls that have succeeded, or 0 if another work has that handle's cell.
func (t *workTable) addSucceeded(only startedCalls) C.uintptr_t {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, handle := t.newHandle()
	t.freeSlot(s)
	index := handle % C.SUCCEEDED_CELLS
	if cell(index).Load() != 0 {
		return 0
	}
	t.succeeded[index] = only
	cell(index).Store(uintptr(handle))
	return handle
}

// moveToCell moves a work that has succeeded to its cell, unless another work has that. Its outputs must have been delivered.
func (t *workTable) moveToCell(handle C.uintptr_t) {
	index := handle % C.SUCCEEDED_CELLS
	t.mu.Lock()
	defer t.mu.Unlock()
	if cell(index).Load() != 0 {
		return
	}
	if w := t.removeLocked(handle); w != nil {
		t.succeeded[index] = w.parts[0].startedCalls
		cell(index).Store(uintptr(handle))
	}
}

func (t *workTable) get(handle C.uintptr_t) (*work, error) {
	if _, w := t.find(handle); w != nil {
		return w, nil
	}
	index := handle % C.SUCCEEDED_CELLS
	t.mu.Lock()
	defer t.mu.Unlock()
	if handle == 0 || cell(index).Load() != uintptr(handle) {
		return nil, t.notFound(handle)
	}
	return succeededWork(t.succeeded[index]), nil
}

func (t *workTable) remove(handle C.uintptr_t) (*work, error) {
	index := handle % C.SUCCEEDED_CELLS
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.removeLocked(handle); w != nil {
		return w, nil
	}
	if handle == 0 || !cell(index).CompareAndSwap(uintptr(handle), 0) {
		return nil, t.notFound(handle)
	}
	return succeededWork(t.succeeded[index]), nil
}

// forgetDestroyed lets go of the works whose cells are empty, since they keep their communicators' memory.
func (t *workTable) forgetDestroyed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for index := range t.succeeded {
		if cell(C.uintptr_t(index)).Load() == 0 {
			t.succeeded[index] = nil
		}
	}
}

func (t *workTable) with(thread *C.thread_t, handle C.uintptr_t, f func(*work) error) C.int {
	return serve(thread, func() error {
		w, err := t.get(handle)
		if err != nil {
			return err
		}
		return f(w)
	})
}
