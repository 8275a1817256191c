package comm

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

const twinRanks = 3

// outputs runs calls on every rank, and returns each rank's dst.
func outputs(t *testing.T, options Options, size int, calls func(c *Comm, dst, src unsafe.Pointer) error) [][]byte {
	t.Helper()
	options.Params["GOCCL_BUFFSIZE"] = "128K"
	comms, err := InitAll(t.Context(), twinRanks, options)
	if err != nil {
		t.Fatal(err)
	}
	dsts := make([][]byte, twinRanks)
	var running sync.WaitGroup
	for rank, c := range comms {
		src := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(rank)}).Read(src)
		dsts[rank] = make([]byte, size)
		running.Go(func() {
			if err := errors.Join(calls(c, unsafe.Pointer(&dsts[rank][0]), unsafe.Pointer(&src[0])), c.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	return dsts
}

func wantSame(t *testing.T, name string, got, want [][]byte) {
	t.Helper()
	if !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) || bytes.Count(want[1], []byte{0}) == len(want[1]) {
		t.Errorf("%s: the short cut and the plain way differ, or wrote nothing", name)
	}
}

// blocksRequest has a block for each rank in its longer buffer.
func blocksRequest(collective tuning.Collective, typ dtype.Type, block int, dst, src unsafe.Pointer) *call.Args {
	r := &call.Args{Collective: collective, Type: typ, Dst: call.Buffer{Data: dst, Count: twinRanks * block}, Src: call.Buffer{Data: src, Count: twinRanks * block}}
	if oneDst, oneSrc := call.SingleBlock(collective); oneDst {
		r.Dst.Count = block
	} else if oneSrc {
		r.Src.Count = block
	}
	if collective == tuning.Reduce || collective == tuning.Gather {
		r.Root = 1
	}
	return r
}

func TestShortCutsMatchThePlainSteps(t *testing.T) {
	compareSteps(t, 9)     // one small message
	compareSteps(t, 3001)  // several segments
	compareSteps(t, 20001) // and of swapped messages too, which are refilled
}

func compareSteps(t *testing.T, block int) {
	for _, collective := range tuning.Collectives() {
		for _, a := range collective.Algorithms() {
			for _, p := range shm.Protocols() {
				run := func(plain bool) [][]byte {
					return outputs(t, Options{Params: map[string]string{"GOCCL_ALGO": a.String(), "GOCCL_PROTO": p.String()}}, 2*twinRanks*block, func(c *Comm, dst, src unsafe.Pointer) error {
						c.collectives.runner.engine.Plain = plain
						return c.Do(t.Context(), blocksRequest(collective, dtype.BF16, block, dst, src))
					})
				}
				wantSame(t, fmt.Sprint(collective, a, p), run(false), run(true))
			}
		}
	}
}

// Group takes the short cut where it can, and Start never does.
func TestQuickTransfersMatchTheDriver(t *testing.T) {
	counts := []int{0, 1, 40, 100, 1000, 9000, 7}
	run := func(started bool) [][]byte {
		return outputs(t, Options{Params: map[string]string{}}, 20000, func(c *Comm, dst, src unsafe.Pointer) (err error) {
			for tag, count := range counts {
				var from call.Envelope
				record := func(r call.Recorder) error {
					return errors.Join(
						r.Record(t.Context(), &call.Args{Collective: tuning.Send, Peer: (c.rank + 1) % twinRanks, Tag: tag, Src: call.Buffer{Data: src, Count: count}}),
						r.Record(t.Context(), &call.Args{Collective: tuning.Recv, Peer: (c.rank + 2) % twinRanks, Tag: call.AnyTag, From: &from, Src: call.Buffer{Data: dst, Count: count}}))
				}
				if started {
					var w Work
					c.Start(t.Context(), record, &w)
					err = errors.Join(err, w.Wait())
				} else {
					err = errors.Join(err, c.Group(t.Context(), record))
				}
				if from != (call.Envelope{Rank: (c.rank + 2) % twinRanks, Tag: tag}) {
					t.Errorf("message %d came as %+v", tag, from)
				}
				dst = unsafe.Add(dst, count)
			}
			return err
		})
	}
	wantSame(t, "transfers", run(false), run(true))
}
