//go:build linux

package device

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/oracle"
)

// forms are the calls that a device communicator has. The tagged Send stands for a group
// in which each rank sends to the rank that is Root places further on.
var forms = []oracle.Form{
	{Collective: tuning.AllReduce}, {Collective: tuning.Reduce}, {Collective: tuning.ReduceScatter},
	{Collective: tuning.Broadcast}, {Collective: tuning.AllGather}, {Collective: tuning.Send}, {Collective: tuning.Send, Tagged: true},
}

// A trial is an oracle.Trial with a copy of its memory on the device.
type trial struct {
	*oracle.Trial
	memory   []byte
	copy     buffer
	dst, src device.Address
}

func (s *rankState) prepare(k oracle.Call) trial {
	k.Ordered = s.own
	t := trial{Trial: get(k.Prepare(s.c))}
	memory, dst, src := t.Layout()
	t.memory = memory
	t.copy = s.alloc(len(memory))
	s.write(t.copy, memory)
	t.src = t.copy.at + device.Address(src)
	if dst >= 0 {
		t.dst = t.copy.at + device.Address(dst)
	}
	return t
}

func (t trial) issue(c *device.Comm, s device.Stream) error {
	rank, n := c.Rank(), c.Size()
	switch {
	case t.Collective == tuning.AllReduce:
		return c.AllReduce(t.dst, t.src, t.Count, t.Type, t.Op, s)
	case t.Collective == tuning.Reduce:
		return c.Reduce(t.dst, t.src, t.Count, t.Type, t.Op, t.Root, s)
	case t.Collective == tuning.ReduceScatter:
		return c.ReduceScatter(t.dst, t.src, t.Count, t.Type, t.Op, s)
	case t.Collective == tuning.Broadcast:
		return c.Broadcast(t.dst, t.Count, t.Type, t.Root, s)
	case t.Collective == tuning.AllGather:
		return c.AllGather(t.dst, t.src, t.Count, t.Type, s)
	case t.Tagged:
		return c.Group(func(g *device.Comm) error {
			return errors.Join(g.Send(t.src, t.Count, t.Type, (rank+t.Root)%n, s), g.Recv(t.dst, t.Count, t.Type, (rank-t.Root+n)%n, s))
		})
	case rank != t.Root:
		return c.Recv(t.dst, t.Count, t.Type, t.Root, s)
	}
	var err error
	for peer := range n {
		if peer != rank && err == nil {
			err = c.Send(t.src, t.Count, t.Type, peer, s)
		}
	}
	return err
}

// check takes the error of the completed call, and checks the result and all memory around it.
func (s *rankState) check(t trial, err error) {
	if err != nil {
		must(t.Finish(err))
	}
	s.read(t.memory, t.copy)
	s.free(t.copy)
	noteWrong(t.Finish(nil))
}

func (v target) has(k oracle.Call) bool {
	switch {
	case !k.Reduces():
		return true
	case v.staged:
		return true
	case k.Type.IsComplex():
		k.Type = k.Type.Part()
		return k.Op != ccl.Prod && v.has(k)
	case k.Type == dtype.Bool:
		k.Type = dtype.U8
		if k.Op != ccl.BitXor {
			k.Op = ccl.Max
		}
	case k.Op == ccl.Avg && k.Type.IsInteger() && v.kind != backend.CUDA:
		return false
	case k.Op == ccl.Prod && slices.Contains(v.noProduct, k.Type):
		return false
	}
	return slices.Contains(v.reduces, k.Type) && slices.Contains(v.ops, k.Op)
}

// try makes a call, which gives the right result unless the target lacks its type or op.
func (s *rankState) try(k oracle.Call) {
	t := s.prepare(k)
	err := t.issue(s.comm, s.stream)
	if s.has(k) {
		s.check(t, s.complete(err))
		return
	}
	if !errors.Is(err, errcode.Unsupported) {
		failf("%v: got %v, want %s", k, err, errcode.Unsupported.String())
	}
	must(s.comm.Err())
	s.free(t.copy)
}

// everyTypeAndOp tries each form with each type and op, and varies the other properties of a call as it goes.
func (s *rankState) everyTypeAndOp(forms []oracle.Form) {
	seed := 0
	for _, form := range forms {
		for _, k := range form.Calls() {
			seed++
			k.Seed = seed
			k.Count = 30 + seed%11
			k.Root = seed % s.c.Size()
			k.InPlace = seed%5 < 2
			s.try(k)
		}
	}
}

// everyShape goes through the roots, counts and placements of each form. The types are one
// that all vendors reduce, and two that some vendors have no number for.
func (s *rankState) everyShape() {
	seed := 0
	for _, form := range forms {
		types := []dtype.Type{dtype.F32}
		if !form.Reduces() {
			types = []dtype.Type{dtype.U16, dtype.F64}
		}
		for root := range s.c.Size() {
			for _, count := range []int{0, 1, 20011} {
				for _, inPlace := range []bool{false, true} {
					seed++
					s.try(oracle.Call{Form: form, Type: types[seed/3%len(types)], Count: count, Root: root, InPlace: inPlace, Seed: seed + root})
				}
			}
		}
	}
}

func (s *rankState) batch(enqueue func(issue func(*device.Comm) error) error) {
	s.batchOf(forms, enqueue)
}

// batchOf enqueues two calls of each form with enqueue, and waits only once.
func (s *rankState) batchOf(forms []oracle.Form, enqueue func(issue func(*device.Comm) error) error) {
	var trials []trial
	for i, form := range slices.Concat(forms, forms) {
		trials = append(trials, s.prepare(oracle.Call{Form: form, Type: dtype.I32, Count: 100 + i, Root: i % s.c.Size(), InPlace: i%2 == 0, Seed: i}))
	}
	err := s.complete(enqueue(func(c *device.Comm) error {
		for _, t := range trials {
			if err := t.issue(c, s.stream); err != nil {
				return fmt.Errorf("%v: %w", t.Call, err)
			}
		}
		return nil
	}))
	for _, t := range trials {
		s.check(t, err)
	}
}

func (s *rankState) conform() {
	s.everyTypeAndOp(forms)
	s.batch(func(issue func(*device.Comm) error) error { return issue(s.comm) })
	s.batch(s.comm.Group)
	s.stream = 0
	s.everyShape()
	must(s.comm.Close())
}

var conforms = connectedRole("conforms", (*rankState).conform)

func TestConformance(t *testing.T) {
	each(t, targets, func(t *testing.T, v target) {
		layouts := []string{"a", "aa", "aab"}
		if testing.Short() {
			layouts = layouts[2:]
		}
		for _, layout := range layouts {
			t.Run(layout, func(t *testing.T) { run(t, v.job(t, layout), conforms) })
		}
	})
}

var stagesMuch = connectedRole("stages much", func(s *rankState) {
	for i, form := range forms {
		s.try(oracle.Call{Form: form, Type: dtype.F32, Count: 5<<18 + i, Root: 1, InPlace: i%2 == 0, Seed: i})
	}
	must(s.comm.Close())
	equal("allocations after Close", doubles.Allocations(), 0)
})

func TestStagingOfLargeBuffersOnASharedDevice(t *testing.T) {
	t.Parallel()
	run(t, staged.job(t, "aa", deviceKey+"=cuda:0"), stagesMuch)
}

var makesEmptyCalls = connectedRole("makes empty calls", func(s *rankState) {
	c, peer := s.comm, 1-s.rank()
	must(s.complete(errors.Join(
		c.AllReduce(0, 0, 0, dtype.F32, ccl.Sum, s.stream), c.Reduce(0, 0, 0, dtype.F32, ccl.Sum, 1, s.stream),
		c.ReduceScatter(0, 0, 0, dtype.F32, ccl.Sum, s.stream), c.AllGather(0, 0, 0, dtype.F32, s.stream),
		c.Broadcast(0, 0, dtype.F32, 1, s.stream), c.Group(func(*device.Comm) error { return nil }),
		c.Group(func(g *device.Comm) error {
			return errors.Join(g.Send(0, 0, dtype.F32, peer, s.stream), g.Recv(0, 0, dtype.F32, peer, s.stream))
		}),
	)))
	s.wantWorking()
})

func TestEmptyCallsNeedNoAddresses(t *testing.T) {
	each(t, pick(targets), func(t *testing.T, v target) { run(t, v.job(t, "aa"), makesEmptyCalls) })
}

// A rank that multiplies in the FNUZ formats gets half of each OCP product.
var multipliesFloat8 = connectedRole("multiplies float8", func(s *rankState) {
	const two, four = 0x40, 0x48 // as float8e4m3
	b := s.newBuffer(two)
	err := s.complete(s.comm.AllReduce(b.at, b.at, 1, dtype.F8E4M3, ccl.Prod, s.stream))
	if slices.Contains(s.reduces, dtype.F8E4M3) || err == nil {
		must(err)
		s.wantValues(b, four)
	} else {
		wantCode(err, errcode.Unsupported, "float8e4m3")
	}
	s.wantWorking()
})

func TestFloat8ProductIsRightOrRefused(t *testing.T) {
	each(t, []target{nccl, oldNCCL, rccl}, func(t *testing.T, v target) { run(t, v.job(t, "aa"), multipliesFloat8) })
}

var copiesFloat8 = connectedRole("copies float8", func(s *rankState) {
	for _, form := range forms {
		if !form.Reduces() {
			s.try(oracle.Call{Form: form, Type: dtype.F8E4M3, Count: 33, Root: 1})
			s.try(oracle.Call{Form: form, Type: dtype.F8E5M2, Count: 33, Root: 1})
		}
	}
})

func TestCopiesNeedNoFloat8Type(t *testing.T) {
	each(t, []target{oldNCCL, hccl}, func(t *testing.T, v target) { run(t, v.job(t, "aa"), copiesFloat8) })
}
