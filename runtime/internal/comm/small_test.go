package comm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// oneShot runs a call by the one-shot plan, never by the small-message executor.
func (c *Comm) oneShot(t *testing.T, r *Request) error {
	err := c.enter(t.Context(), r)
	if !c.engine.FitsOneMessage(&c.call) {
		t.Error("the other ranks do not use the executor")
	}
	if err == nil {
		err = c.engine.Run(c.plan(tuning.AllReduce, tuning.OneShot, 0, plainPlan), &c.call)
	}
	return c.group.Leave(err)
}

// Rank 1 follows the plan and the others the executor, in the same call.
func TestSmallExecutorMatchesThePlan(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for _, p := range shm.Protocols() {
		comms, err := InitAll(t.Context(), 3, Options{Params: map[string]string{"GOCCL_ALGO": "OneShot", "GOCCL_PROTO": p.String()}})
		if err != nil {
			t.Fatal(err)
		}
		compare := func(typ dtype.Type, op dtype.Op, count int) {
			results := make([][]byte, len(comms))
			var running sync.WaitGroup
			for rank, c := range comms {
				input := make([]byte, count*typ.Size())
				_, _ = source.Read(input)
				results[rank] = make([]byte, len(input))
				dst := Buffer{unsafe.Pointer(unsafe.SliceData(results[rank])), count}
				src := Buffer{unsafe.Pointer(unsafe.SliceData(input)), count}
				r := &Request{Collective: tuning.AllReduce, Type: typ, Op: op, Dst: dst, Src: src}
				running.Go(func() {
					var err error
					if rank == 1 {
						err = c.oneShot(t, r)
					} else {
						err = c.Do(t.Context(), r)
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			running.Wait()
			if !bytes.Equal(results[0], results[1]) || !bytes.Equal(results[2], results[1]) {
				t.Error(fmt.Sprint(p, typ, op, count), "differs")
			}
		}
		for _, typ := range dtype.Types() {
			for _, op := range dtype.Ops() {
				for _, count := range []int{0, 1, 7, 129} {
					if op.Accepts(typ) {
						compare(typ, op, count)
					}
				}
			}
		}
		for _, c := range comms {
			if err := c.Close(); err != nil {
				t.Error(err)
			}
		}
	}
}
