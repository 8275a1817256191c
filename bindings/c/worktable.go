//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"sync/atomic"
	"unsafe"
)

var works = workTable{others: handles[work]{kind: workHandle}}

// workTable maps handles to works. Entering Go takes as long as a small call does, so most works get
// a cell of work_cells, where entry.c can see that they have succeeded, and destroy them.
//
// Go takes a free cell by compare-and-swap, with the next generation, and is then alone in using the cell's work
// until it stores another state. It marks a started cell as succeeded, and C frees a cell, by compare-and-swap too.
// A generation has 53 bits, so no handle is given out twice.
//
// A thread may still be using a work that another has destroyed. It joins the work's users before it compares
// its handle with the cell, and take reads that count after it has seen the cell free.
type workTable struct {
	// inCells has the work of each cell, so that starting a call allocates none.
	inCells [C.WORK_CELLS]work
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

func generationIn(word uintptr) uintptr { return word / handleKinds / C.WORK_CELLS }

func handleOf(index, generation uintptr) C.uintptr_t {
	return C.uintptr_t((generation*C.WORK_CELLS+index)*handleKinds + C.CELL_HANDLE)
}

// take empties a cell's work, and returns its new handle. It returns 0 if the cell or the work is in use.
func (t *workTable) take(index uintptr) C.uintptr_t {
	w, word := &t.inCells[index], cell(index).Load()
	handle := handleOf(index, generationIn(word)+1)
	if word%handleKinds != C.CELL_FREE || w.users.Load() != 0 || !cell(index).CompareAndSwap(word, inState(handle, C.CELL_TAKEN)) {
		return 0
	}
	w.workState = workState{}
	return handle
}

// newWork returns an empty work for publish, and its handle if it has a cell. A thread keeps to one cell for as long as it finds that free.
func (t *workTable) newWork(thread *C.thread_t) (*work, C.uintptr_t) {
	const mostTries = 8
	for range mostTries {
		index := uintptr(thread.cell % C.WORK_CELLS)
		if handle := t.take(index); handle != 0 {
			return &t.inCells[index], handle
		}
		thread.cell++
	}
	return new(work), 0
}

// publish returns the handle of a work from newWork that has all its parts.
func (t *workTable) publish(w *work, handle C.uintptr_t) C.uintptr_t {
	if len(w.outputs) > 0 && servesPython.Load() {
		w.afterEnd(w.deliver)
	}
	index, hasCell := cellOf(handle)
	switch {
	case !hasCell:
		return t.others.add(w)
	case len(w.outputs) == 0 && w.hasSucceeded(): // A small call has often ended by now.
		cell(index).Store(inState(handle, C.CELL_SUCCEEDED))
	default:
		cell(index).Store(inState(handle, C.CELL_STARTED))
	}
	return handle
}

// markSucceeded lets C answer the later waits for a work, if that has a cell. Its outputs must have been delivered.
func markSucceeded(handle C.uintptr_t) {
	if index, hasCell := cellOf(handle); hasCell {
		cell(index).CompareAndSwap(inState(handle, C.CELL_STARTED), inState(handle, C.CELL_SUCCEEDED))
	}
}

// use returns a handle's work, or nil. The caller is then one of its users, and must leave them.
func (t *workTable) use(handle C.uintptr_t) *work {
	index, hasCell := cellOf(handle)
	if !hasCell {
		w := t.others.find(handle)
		if w != nil {
			w.users.Add(1)
		}
		return w
	}
	w := &t.inCells[index]
	w.users.Add(1)
	if word := cell(index).Load(); word != inState(handle, C.CELL_STARTED) && word != inState(handle, C.CELL_SUCCEEDED) {
		w.users.Add(-1)
		return nil
	}
	return w
}

// forEach calls f with each work.
func (t *workTable) forEach(f func(*work)) {
	for index := range uintptr(C.WORK_CELLS) {
		if w := t.use(handleOf(index, generationIn(cell(index).Load()))); w != nil {
			f(w)
			w.users.Add(-1)
		}
	}
	for w := range t.others.all() {
		f(w)
	}
}

// forgetDestroyed empties the works whose cells are free, since they keep their communicators' memory.
func (t *workTable) forgetDestroyed() {
	for index := range uintptr(C.WORK_CELLS) {
		if handle := t.take(index); handle != 0 {
			cell(index).Store(inState(handle, C.CELL_FREE))
		}
	}
}

// with is the body of an entry point that takes a work's handle.
func (t *workTable) with(thread *C.thread_t, handle C.uintptr_t, f func(*work) error) C.int {
	w := t.use(handle)
	if w == nil {
		return report(thread, t.others.notFound(handle))
	}
	err := safely(func() error { return f(w) })
	w.users.Add(-1)
	return resultOf(thread, err)
}
