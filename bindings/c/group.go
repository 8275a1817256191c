//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
)

var groups = handles[group]{kind: "group"}

// group is what one thread has recorded.
type group struct {
	depth     int
	creations []creation
	batches   []batch
	err       error // of the first call that was refused
}

// groupOf returns nil if the thread has no open group.
func groupOf(t *C.thread_t) *group {
	if t.group == 0 {
		return nil
	}
	g, _ := groups.get(t.group)
	return g
}

func (g *group) add(c *communicator, k call) {
	i := slices.IndexFunc(g.batches, func(b batch) bool { return b.comm == c })
	if i < 0 {
		i = len(g.batches)
		g.batches = append(g.batches, batch{comm: c})
	}
	g.batches[i].calls = append(g.batches[i].calls, k)
}

// fail makes the group end with err, unless it already has an error. It returns err. The group may be nil.
func (g *group) fail(err error) error {
	if g != nil {
		g.err = cmp.Or(g.err, err)
	}
	return err
}

//export goGroupStart
func goGroupStart(t *C.thread_t) C.int {
	return serve(t, func() error {
		if t.group == 0 {
			t.group = groups.add(new(group))
		}
		groupOf(t).depth++
		return nil
	})
}

//export goGroupEnd
func goGroupEnd(t *C.thread_t) C.int {
	return serve(t, func() error {
		batches, err := endGroup(t)
		if len(batches) == 0 {
			return err
		}
		return run(t, batches)
	})
}

//export goGroupEndAsync
func goGroupEndAsync(t *C.thread_t, place *C.uintptr_t) C.int {
	return serve(t, func() error {
		g := groupOf(t)
		problem := put(place, "work", 0)
		if g != nil && g.depth > 1 {
			problem = errorf(errcode.InvalidUsage, "only the outermost group can end with gocclGroupEndAsync")
		}
		if problem != nil {
			_ = g.fail(problem)
			_, _ = endGroup(t)
			return problem
		}
		batches, err := endGroup(t)
		if err == nil {
			*place = works.add(start(context.Background(), batches))
		}
		return err
	})
}

// endGroup leaves one level of nesting. At the outermost, it makes the new communicators and returns the other calls.
func endGroup(t *C.thread_t) ([]batch, error) {
	g := groupOf(t)
	if g == nil {
		return nil, errorf(errcode.InvalidUsage, "this thread has not called gocclGroupStart")
	}
	g.depth--
	if g.depth > 0 {
		return nil, nil
	}
	groups.remove(t.group)
	t.group = 0
	if g.err != nil {
		for _, m := range g.creations {
			_ = m.parent.refuse(g.err)
		}
	} else if len(g.creations) > 0 {
		g.err = interruptibly(t, g.create)
	}
	if g.err == nil {
		return g.batches, nil
	}
	for _, b := range g.batches {
		_ = b.comm.refuse(g.err)
	}
	return nil, g.err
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
