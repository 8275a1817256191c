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

const testRanks = 3

// outputs runs calls on every rank, with buffers of the given size, and returns all ranks' dst.
// The ranks for which plain is true compile every step in the general way.
func outputs(t *testing.T, params map[string]string, plain func(rank int) bool, size int, calls func(c *Comm, dst, src unsafe.Pointer) error) []byte {
	t.Helper()
	params["GOCCL_BUFFSIZE"] = "128K"
	comms, err := InitAll(t.Context(), testRanks, Options{Params: params})
	if err != nil {
		t.Fatal(err)
	}
	dsts := make([][]byte, testRanks)
	var running sync.WaitGroup
	for rank, c := range comms {
		c.collectives.runner.engine.Plain = plain(rank)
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
	return bytes.Join(dsts, nil)
}

// compareWithPlain checks that the calls give the same bits if all ranks compile plainly, if none does, and if one does.
func compareWithPlain(t *testing.T, params map[string]string, size int, calls func(c *Comm, dst, src unsafe.Pointer) error) {
	t.Helper()
	want := outputs(t, params, func(int) bool { return true }, size, calls)
	if bytes.Count(want, []byte{0}) == len(want) {
		t.Errorf("%v: the calls wrote nothing", params)
	}
	for _, plainRank := range []int{-1, 1} {
		if got := outputs(t, params, func(rank int) bool { return rank == plainRank }, size, calls); !bytes.Equal(got, want) {
			t.Errorf("%v: with rank %d plain, the results differ from the plain compilation's", params, plainRank)
		}
	}
}

// blockArgs returns a call that has a block for each rank in its longer buffer.
func blockArgs(collective tuning.Collective, typ dtype.Type, block int, dst, src unsafe.Pointer) *call.Args {
	a := &call.Args{Collective: collective, Type: typ, Dst: call.Buffer{Data: dst, Count: testRanks * block}, Src: call.Buffer{Data: src, Count: testRanks * block}}
	if oneDst, oneSrc := call.SingleBlock(collective); oneDst {
		a.Dst.Count = block
	} else if oneSrc {
		a.Src.Count = block
	}
	if collective == tuning.Reduce || collective == tuning.Gather {
		a.Root = 1
	}
	return a
}

// eachLink returns parameters for each protocol over shared memory, and for TCP.
func eachLink() (all []map[string]string) {
	for _, p := range shm.Protocols() {
		all = append(all, map[string]string{"GOCCL_PROTO": p.String()})
	}
	return append(all, map[string]string{"GOCCL_SHM_DISABLE": "true"})
}

func TestEveryMethodMatchesThePlainCompilation(t *testing.T) {
	// These give one small message, several segments, and several segments of ping-pong messages with fused copies.
	blocks := []int{9, 3001, 20001}
	const size = 2 * testRanks * 30000
	for _, collective := range tuning.Collectives() {
		for _, algorithm := range collective.Algorithms() {
			for _, params := range eachLink() {
				params["GOCCL_ALGO"] = algorithm.String()
				t.Run(fmt.Sprint(collective, params), func(t *testing.T) {
					compareWithPlain(t, params, size, func(c *Comm, dst, src unsafe.Pointer) (err error) {
						for _, block := range blocks {
							err = errors.Join(err, c.Do(t.Context(), blockArgs(collective, dtype.BF16, block, dst, src)))
							dst = unsafe.Add(dst, 2*testRanks*block)
						}
						return err
					})
				})
			}
		}
	}
}

// Each call is made twice, so that the second comes from the cache. There are far more shapes than that holds.
func TestEveryTypeAndOpMatchesThePlainCompilation(t *testing.T) {
	for _, params := range eachLink() {
		params["GOCCL_ALGO"] = "OneShot"
		compareWithPlain(t, params, 4<<20, func(c *Comm, dst, src unsafe.Pointer) (err error) {
			for _, collective := range tuning.Collectives() {
				for _, typ := range dtype.Types() {
					for _, op := range dtype.Ops() {
						if len(collective.Algorithms()) == 0 || !op.Accepts(typ) || op == dtype.Avg && collective.IsScan() || op != dtype.Sum && !collective.Reduces() {
							continue
						}
						for _, block := range []int{1, 1, 7, 7, 33, 33} {
							a := blockArgs(collective, typ, block, dst, src)
							a.Op = op
							err = errors.Join(err, c.Do(t.Context(), a))
							dst = unsafe.Add(dst, testRanks*block*typ.Size())
						}
					}
				}
			}
			return err
		})
	}
}

func TestShapesInTurnAreCompiledOnce(t *testing.T) {
	comms, err := InitAll(t.Context(), 1, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer comms[0].Close()
	var dst, src [1000]byte
	argsOf := func(count int) *call.Args {
		return &call.Args{Collective: tuning.AllReduce, Type: dtype.U8, Dst: call.Buffer{Data: unsafe.Pointer(&dst), Count: count}, Src: call.Buffer{Data: unsafe.Pointer(&src), Count: count}}
	}
	x := comms[0].collectives.runner.planner
	for count := 1; count < len(src); count++ {
		first, second := x.program(argsOf(count-1)), x.program(argsOf(count))
		first.digest, second.digest = 1, 2 // Another compilation would overwrite these.
		if x.program(argsOf(count-1)).digest != 1 || x.program(argsOf(count)).digest != 2 {
			t.Fatalf("calls of %d and %d elements in turn are compiled again", count-1, count)
		}
	}

	var all []*call.Args
	for count := range len(src) {
		all = append(all, argsOf(count))
	}
	allocations := testing.AllocsPerRun(3, func() {
		for _, a := range all {
			x.program(a)
		}
	})
	if allocations > 0 {
		t.Errorf("compiling into a full cache allocates %v times", allocations)
	}
}

func TestSeparateBlocksAtNewAddressesShareAProgram(t *testing.T) {
	comms, err := InitAll(t.Context(), 1, Options{})
	if err != nil {
		t.Fatal(err)
	}
	c := comms[0]
	defer c.Close()
	memory := []byte{1, 2, 3, 4}
	gather := func(dst, src int) *cachedProgram {
		a := call.Args{Collective: tuning.AllGather, Type: dtype.U8}
		lists := a.SetBlocks([]call.Buffer{{Data: unsafe.Pointer(&memory[dst]), Count: 1}}, []call.Buffer{{Data: unsafe.Pointer(&memory[src]), Count: 1}}, 0, 1)
		defer lists.Release()
		if err := c.Do(t.Context(), &a); err != nil {
			t.Fatal(err)
		}
		return c.collectives.runner.programs.last
	}
	gather(0, 1).digest = 1 // Another compilation would overwrite this.
	if gather(3, 2).digest != 1 {
		t.Error("the second call was compiled again")
	}
	if want := []byte{2, 2, 3, 3}; !bytes.Equal(memory, want) {
		t.Errorf("the memory holds %v, want %v", memory, want)
	}
}
