//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"strings"
	"unsafe"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/config"
)

// settings are the params of an init.
type settings map[string]string

func settingsOf(params **C.char) (settings, error) {
	s := settings{}
	for i, pair := range goStrings(params) {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, invalid("params[%d] is not KEY=VALUE", i) // Its text may be a secret.
		}
		s[key] = value
	}
	return s, nil
}

func (s settings) options() (options []ccl.Option) {
	for key, value := range s {
		options = append(options, ccl.WithParam(key, value))
	}
	return options
}

// recovers reports whether an init with these params may turn recovery on.
func (s settings) recovers() bool {
	values, err := config.Load(s)
	return err != nil || config.Get(values, param.RecoveryEnable)
}

// creation is a call that makes one communicator. A split may make none.
type creation struct {
	parent   *communicator // nil for an init
	place    *C.uintptr_t
	recovers bool
	create   func(context.Context) (*ccl.Comm, error)
}

func (m creation) run(ctx context.Context) error {
	c, err := m.create(ctx)
	if c != nil {
		*m.place = communicators.add(&communicator{Comm: c, recovers: m.recovers})
	}
	return err
}

// issue runs m, or records it in the thread's group. problem is what was wrong with its other arguments, or nil.
func (m creation) issue(t *C.thread_t, problem error) error {
	problem = cmp.Or(problem, put(m.place, "the new communicator", 0))
	g := groupOf(t)
	switch {
	case problem != nil:
		return g.fail(m.parent.refuse(problem))
	case g != nil:
		g.creations = append(g.creations, m)
		return nil
	}
	return interruptibly(t, m.run)
}

// initBy is the body of the entry points that join a job.
func initBy(t *C.thread_t, place *C.uintptr_t, params **C.char, f func(context.Context, ...ccl.Option) (*ccl.Comm, error)) C.int {
	return serve(t, func() error {
		s, err := settingsOf(params)
		join := func(ctx context.Context) (*ccl.Comm, error) { return f(ctx, s.options()...) }
		return creation{nil, place, s.recovers(), join}.issue(t, err)
	})
}

// derive is the body of the entry points that make a communicator from another.
func derive(t *C.thread_t, handle C.uintptr_t, place *C.uintptr_t, f func(*ccl.Comm, context.Context) (*ccl.Comm, error)) C.int {
	return serve(t, func() error {
		c, err := communicators.get(handle)
		regroup := func(ctx context.Context) (*ccl.Comm, error) { return f(c.Comm, ctx) }
		return creation{c, place, c != nil && c.recovers, regroup}.issue(t, err)
	})
}

func idOf(id *C.gocclUniqueId) *ccl.UniqueID { return (*ccl.UniqueID)(unsafe.Pointer(id)) }

//export goGetUniqueId
func goGetUniqueId(t *C.thread_t, id *C.gocclUniqueId, params **C.char) C.int {
	return serve(t, func() error {
		s, err := settingsOf(params)
		if err == nil {
			err = put(idOf(id), "the id", ccl.UniqueID{})
		}
		if err == nil {
			*idOf(id), err = ccl.NewUniqueID(context.Background(), s.options()...)
		}
		return err
	})
}

//export goNewLocalID
func goNewLocalID(t *C.thread_t, id *C.gocclUniqueId, params **C.char) C.int {
	return serve(t, func() error {
		s, err := settingsOf(params)
		if err == nil {
			*idOf(id), err = ccl.NewLocalID(context.Background(), s.options()...)
		}
		return err
	})
}

//export goExposeID
func goExposeID(t *C.thread_t, id *C.gocclUniqueId, params **C.char) C.int {
	return serve(t, func() error {
		s, err := settingsOf(params)
		if err == nil {
			*idOf(id), err = ccl.ExposeID(context.Background(), *idOf(id), s.options()...)
		}
		return err
	})
}

//export goCheckParams
func goCheckParams(t *C.thread_t, params **C.char) C.int {
	return serve(t, func() error {
		s, err := settingsOf(params)
		if err != nil {
			return err
		}
		if _, err := config.Load(s); err != nil {
			return invalid("init: %v", err)
		}
		return nil
	})
}

//export goCommInit
func goCommInit(t *C.thread_t, place *C.uintptr_t, params **C.char) C.int {
	return initBy(t, place, params, ccl.Init)
}

//export goCommInitRank
func goCommInitRank(t *C.thread_t, place *C.uintptr_t, size C.int, given *C.gocclUniqueId, rank C.int, params **C.char) C.int {
	id := *idOf(given)
	return initBy(t, place, params, func(ctx context.Context, options ...ccl.Option) (*ccl.Comm, error) {
		return ccl.InitRank(ctx, int(size), id, int(rank), options...)
	})
}

//export goCommInitAll
func goCommInitAll(t *C.thread_t, places *C.uintptr_t, size C.int, params **C.char) C.int {
	return serve(t, func() error {
		if places == nil {
			return invalid("comms is NULL")
		}
		clear(unsafe.Slice(places, max(size, 0)))
		s, err := settingsOf(params)
		if err != nil {
			return err
		}
		all, err := ccl.InitAll(context.Background(), int(size), s.options()...)
		recovers := s.recovers()
		for rank, c := range all {
			unsafe.Slice(places, size)[rank] = communicators.add(&communicator{Comm: c, recovers: recovers})
		}
		return err
	})
}

//export goCommSplit
func goCommSplit(t *C.thread_t, handle C.uintptr_t, color, key C.int, place *C.uintptr_t) C.int {
	return derive(t, handle, place, func(c *ccl.Comm, ctx context.Context) (*ccl.Comm, error) { return c.Split(ctx, int(color), int(key)) })
}

//export goCommShrink
func goCommShrink(t *C.thread_t, handle C.uintptr_t, place *C.uintptr_t) C.int {
	return derive(t, handle, place, (*ccl.Comm).Shrink)
}

//export goCommGrow
func goCommGrow(t *C.thread_t, handle C.uintptr_t, place *C.uintptr_t) C.int {
	return derive(t, handle, place, (*ccl.Comm).Grow)
}

//export goCommGrowByID
func goCommGrowByID(t *C.thread_t, handle C.uintptr_t, size C.int, given *C.gocclUniqueId, place *C.uintptr_t) C.int {
	id := *idOf(given)
	return derive(t, handle, place, func(c *ccl.Comm, ctx context.Context) (*ccl.Comm, error) { return c.GrowByID(ctx, int(size), id) })
}
