//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
)

var groups = handles[group]{kind: groupHandle}

// idleGroups holds empty groups, whose slices have room for the calls of the next.
var idleGroups = sync.Pool{New: func() any { return new(group) }}

// group is what one thread has recorded since its outermost gocclGroupStart.
type group struct {
	creations []creation
	batches   []batch
	err       error // of the first call that was refused
}

// groupOf returns the thread's open group with all its calls so far, or nil if it has none.
func groupOf(t *C.thread_t) *group {
	if t.depth == 0 {
		return nil
	}
	g := readGroup(t)
	if t.group == 0 {
		t.group = groups.add(g)
	}
	return g
}

// readGroup adds the calls that entry.c has kept to the thread's open group. A group that is new has no handle yet.
func readGroup(t *C.thread_t) *group {
	var g *group
	if t.group == 0 {
		g = idleGroups.Get().(*group)
	} else {
		g = groups.find(t.group)
	}
	unread := unsafe.Slice(t.calls, t.unread)
	t.unread = 0
	for i := range unread {
		_ = g.record(&unread[i].call) // The end of the group returns the error.
	}
	return g
}

// goRecord records a call that entry.c cannot keep.
//
//export goRecord
func goRecord(t *C.thread_t, args *C.call_t) C.int {
	return serve(t, func() error { return groupOf(t).record(args) })
}

// record adds a call to the group. If it refuses the call, that fails the group and the call's communicator.
func (g *group) record(args *C.call_t) error {
	if args.work != nil {
		*args.work = 0
	}
	c := communicators.find(args.comm)
	if c == nil {
		return g.fail(communicators.notFound(args.comm))
	}
	b := g.batchOf(c)
	last := len(b.calls)
	// The call is read in place, where release has left a zero one. If it is refused, no call of the group runs.
	b.calls = slices.Grow(b.calls, 1)[:last+1]
	err := b.calls[last].read(c, args)
	if err == nil && args.work != nil {
		err = errorf(errcode.InvalidUsage, "a call in a group has no work of its own: pass NULL, and end with gocclGroupEndAsync")
	}
	if err != nil {
		return g.fail(c.refuse(err))
	}
	return nil
}

// batchOf returns the batch of a communicator, which it adds if the group has none.
func (g *group) batchOf(c *communicator) *batch {
	i := slices.IndexFunc(g.batches, func(b batch) bool { return b.comm == c })
	if i < 0 {
		i = len(g.batches)
		// This keeps the slice of calls that an earlier group has left there.
		g.batches = slices.Grow(g.batches, 1)[:i+1]
		g.batches[i].comm = c
	}
	return &g.batches[i]
}

// release empties the group for reuse.
func (g *group) release() {
	for i, b := range g.batches {
		clear(b.calls)
		g.batches[i] = batch{calls: b.calls[:0]}
	}
	*g = group{batches: g.batches[:0]}
	idleGroups.Put(g)
}

// fail makes the group end with err, unless it already has an error. It returns err. The group may be nil.
func (g *group) fail(err error) error {
	if g != nil {
		g.err = cmp.Or(g.err, err)
	}
	return err
}

//export goGroupEnd
func goGroupEnd(t *C.thread_t) C.int {
	return serve(t, func() error {
		return endGroup(t, func(batches []batch) error {
			if len(batches) == 0 {
				return nil
			}
			return run(t, batches)
		})
	})
}

//export goGroupEndAsync
func goGroupEndAsync(t *C.thread_t, place *C.uintptr_t) C.int {
	return serve(t, func() error {
		problem := put(place, "work", 0)
		if t.depth > 1 {
			problem = errorf(errcode.InvalidUsage, "only the outermost group can end with gocclGroupEndAsync")
		}
		if problem != nil {
			_ = groupOf(t).fail(problem)
		}
		err := endGroup(t, func(batches []batch) error {
			w, handle := works.newWork(t)
			*place = works.publish(w.start(context.Background(), batches), handle)
			return nil
		})
		return cmp.Or(problem, err)
	})
}

// endGroup leaves one level of nesting. At the outermost, it makes the new communicators. If all
// is well so far, it then passes the other calls to issue, which must not keep the slices.
func endGroup(t *C.thread_t, issue func([]batch) error) error {
	if t.depth == 0 {
		return errorf(errcode.InvalidUsage, "this thread has not called gocclGroupStart")
	}
	t.depth--
	if t.depth > 0 {
		return nil
	}
	g := readGroup(t)
	if t.group != 0 {
		groups.remove(t.group)
		t.group = 0
	}
	defer g.release()
	if g.err != nil {
		for _, m := range g.creations {
			_ = m.parent.refuse(g.err)
		}
	} else if len(g.creations) > 0 {
		g.err = interruptibly(t, g.create)
	}
	if g.err == nil {
		return issue(g.batches)
	}
	for _, b := range g.batches {
		_ = b.comm.refuse(g.err)
	}
	return g.err
}

// create runs the creations concurrently, since they may wait for each other. Those of one parent run in order.
func (g *group) create(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	var first sync.Once
	var failure error
	latest := map[*communicator]chan struct{}{}
	for _, m := range g.creations {
		before := latest[m.parent]
		done := make(chan struct{})
		if m.parent != nil {
			latest[m.parent] = done
		}
		running.Go(func() {
			defer close(done)
			if before != nil {
				<-before
			}
			if err := safely(func() error { return m.run(ctx) }); err != nil {
				first.Do(func() { failure = err })
				if m.parent == nil {
					cancel() // The other inits might be waiting for this one.
				}
			}
		})
	}
	running.Wait()
	return failure
}
