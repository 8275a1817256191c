//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"iter"
	"sync/atomic"
	"unsafe"
)

var works = workTable{others: handles[work]{kind: workHandle}}

// workTable maps handles to works. Entering Go takes as long as a small call does, so most works get
// a cell of work_cells, where entry.c can see that they have succeeded, and destroy them.
//
// Every change of a cell is a compare-and-swap. Go takes a free cell, with the next generation, and marks
// a started one as succeeded. Only C frees a cell. A generation has 53 bits, so no handle is given out twice.
type workTable struct {
	// inCells has the work whose handle is, or last was, in each cell. It is stored before that handle is given out.
	inCells [C.WORK_CELLS]atomic.Pointer[work]
	// others has the works that have found no free cell.
	others handles[work]
}

func cell(index uintptr) *atomic.Uintptr {
	return (*atomic.Uintptr)(unsafe.Pointer(&C.work_cells[index]))
}

// cellOf returns the index of a handle's cell, and whether the handle is of the kind that has one.
func cellOf(handle C.uintptr_t) (index uintptr, hasCell bool) {
	return uintptr(handle / handleKinds % C.WORK_CELLS), handle%handleKinds == C.CELL_HANDLE
}

// inState returns what a handle's cell holds in a state.
func inState(handle C.uintptr_t, state uintptr) uintptr {
	return uintptr(handle) - C.CELL_HANDLE + state
}

func isFree(word uintptr) bool { return word%handleKinds == C.CELL_FREE }

// add returns a new handle for a work in a state. A thread keeps to one cell for as long as it finds that free.
func (t *workTable) add(thread *C.thread_t, w *work, state uintptr) C.uintptr_t {
	const mostTries = 8
	for range mostTries {
		index := uintptr(thread.cell % C.WORK_CELLS)
		word := cell(index).Load()
		generation := word/handleKinds/C.WORK_CELLS + 1
		handle := C.uintptr_t((generation*C.WORK_CELLS+index)*handleKinds + C.CELL_HANDLE)
		if isFree(word) && cell(index).CompareAndSwap(word, inState(handle, state)) {
			t.inCells[index].Store(w)
			return handle
		}
		thread.cell++
	}
	return t.others.add(w)
}

// markSucceeded lets C answer the later waits for a work, if that has a cell. Its outputs must have been delivered.
func markSucceeded(handle C.uintptr_t) {
	if index, hasCell := cellOf(handle); hasCell {
		cell(index).CompareAndSwap(inState(handle, C.CELL_STARTED), inState(handle, C.CELL_SUCCEEDED))
	}
}

func (t *workTable) get(handle C.uintptr_t) (*work, error) {
	index, hasCell := cellOf(handle)
	if !hasCell {
		return t.others.get(handle)
	}
	// The work is read first, so that it cannot be that of a later handle.
	w := t.inCells[index].Load()
	word := cell(index).Load()
	if w == nil || word != inState(handle, C.CELL_STARTED) && word != inState(handle, C.CELL_SUCCEEDED) {
		return nil, t.others.notFound(handle)
	}
	return w, nil
}

// all yields each work.
func (t *workTable) all() iter.Seq[*work] {
	return func(yield func(*work) bool) {
		for index := range uintptr(C.WORK_CELLS) {
			if w := t.inCells[index].Load(); w != nil && !isFree(cell(index).Load()) && !yield(w) {
				return
			}
		}
		t.others.all()(yield)
	}
}

// forgetDestroyed lets go of the works whose cells are free, since they keep their communicators' memory.
func (t *workTable) forgetDestroyed() {
	for index := range uintptr(C.WORK_CELLS) {
		// The work is read first, so that the swap fails if another thread has filled the cell since.
		if w := t.inCells[index].Load(); w != nil && isFree(cell(index).Load()) {
			t.inCells[index].CompareAndSwap(w, nil)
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
