package collective

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// directCount is a number of float32s so large that ranks reduce Alloc memory directly, without messages.
var directCount = int(tuning.DirectFrom.Value())/4 + 13

func alloc[T ccl.Element](t *testing.T, c *ccl.Comm, n int) []T {
	t.Helper()
	buf, err := ccl.Alloc[T](c, n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := ccl.Free(buf); err != nil {
			t.Error(err)
		}
	})
	return buf
}

func TestAllocGivesTheBitsOfOrdinarySlices(t *testing.T) {
	for _, n := range rankCounts() {
		counts := []int{5, directCount}
		if n == 2 {
			counts = append(counts, int(tuning.StreamFrom.Value())/4+7)
		}
		for _, count := range counts {
			t.Run(fmt.Sprintf("%d ranks/%d elements", n, count), func(t *testing.T) {
				comms, inputs := ranks.New(t, n, "GOCCL_DETERMINISTIC=true"), anyBits[float32](n, count)
				want := reduce(t, method("").job(n, "GOCCL_DETERMINISTIC=true"), ccl.Avg, inputs)
				var blocks [][]float32
				for _, c := range comms {
					blocks = append(blocks, alloc[float32](t, c, 2*count+2*n))
				}
				for _, mode := range []string{"apart", "in place", "one rank in place", "one rank private"} {
					ranks.Must(t, comms, func(c *ccl.Comm) error {
						block := blocks[c.Rank()][c.Rank():] // each rank has its own alignment
						clear(block)
						src, dst := block[:count], block[count+1:2*count+1]
						if mode == "in place" || mode == "one rank in place" && c.Rank() == 0 {
							dst = src
						} else if mode == "one rank private" && c.Rank() == n-1 {
							dst = make([]float32, count)
						}
						copy(src, inputs[c.Rank()])
						if err := ccl.AllReduce(t.Context(), c, dst, src, ccl.Avg); err != nil {
							return err
						}
						if block[count] != 0 || block[2*count+1] != 0 {
							return fmt.Errorf("%s: written past the end", mode)
						}
						return oracle.Same(mode, dst, want)
					})
				}
			})
		}
	}
}

// Rank 1 passes ordinary memory, so all ranks must fall back to messages.
func TestOneRankWithoutAlloc(t *testing.T) {
	method("").job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		for _, f := range oracle.Forms() {
			if err := (oracle.Call{Form: f, Type: dtype.F32, Op: ccl.Sum, Count: directCount, Root: 2, Alloc: c.Rank() != 1}).Run(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestPeersMapABufferUntilItIsFreed(t *testing.T) {
	const n = 3
	comms := ranks.New(t, n)
	before := sharedMappings(t)
	buffers := make([][]float32, n)
	ranks.Must(t, comms, func(c *ccl.Comm) (err error) {
		if buffers[c.Rank()], err = ccl.Alloc[float32](c, directCount); err != nil {
			return err
		}
		return ccl.AllReduce(t.Context(), c, buffers[c.Rank()], buffers[c.Rank()], ccl.Sum)
	})
	if got := sharedMappings(t) - before; got != n*n {
		t.Errorf("%d new mappings, want every buffer mapped by every rank", got)
	}
	ranks.Must(t, comms, func(c *ccl.Comm) error { return ccl.Free(buffers[c.Rank()]) })
	eventually(t, "peers unmap freed buffers", func() bool { return sharedMappings(t) == before })
}

func TestAllocOutlivesClose(t *testing.T) {
	c := ranks.New(t, 1)[0]
	buf := alloc[int64](t, c, 1000)
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(buf, make([]int64, 1000)) {
		t.Error("the buffer is not zeroed")
	}
	_, err := ccl.Alloc[int8](c, 1)
	ranks.Want(t, err, errcode.InvalidUsage, nil, "closed")
}

func TestAllocAndFreeRefuseBadArguments(t *testing.T) {
	c := ranks.New(t, 1)[0]
	_, err := ccl.Alloc[float64](c, -1)
	ranks.Want(t, err, errcode.InvalidArgument, nil, "-1")
	for _, n := range []int{1 << 44, 1 << 62} {
		_, err = ccl.Alloc[float64](c, n)
		ranks.Want(t, err, errcode.OutOfMemory, nil)
	}
	if empty := alloc[int8](t, c, 0); len(empty) != 0 {
		t.Errorf("got %d elements", len(empty))
	}

	buf, err := ccl.Alloc[int8](c, 10)
	if err != nil {
		t.Fatal(err)
	}
	ranks.Want(t, ccl.Free(make([]int8, 10)), errcode.InvalidArgument, nil, "Alloc")
	ranks.Want(t, ccl.Free(buf[1:]), errcode.InvalidArgument, nil, "start")
	if err := ccl.Free(buf[:0]); err != nil {
		t.Error(err)
	}
	ranks.Want(t, ccl.Free(buf), errcode.InvalidArgument, nil, "freed before")
}

// A rank that is cancelled takes its buffer back at once. Its peers must neither
// write to it afterwards nor succeed with what they read from it.
func TestCancelledRankGetsItsBufferBack(t *testing.T) {
	const n, count, reused = 3, 1 << 20, -1
	var buffers [][]float32
	for range n {
		buffers = append(buffers, alloc[float32](t, ranks.New(t, 1)[0], count))
	}
	for round := range 20 {
		comms := ranks.New(t, n)
		errs := ranks.Each(comms, func(c *ccl.Comm) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.Rank() == 0 {
				time.AfterFunc(time.Duration(round)*300*time.Microsecond, cancel)
			}
			for buf := buffers[c.Rank()]; ; {
				clear(buf)
				if err := ccl.AllReduce(ctx, c, buf, buf, ccl.Sum); err != nil {
					for i := range buf {
						buf[i] = reused
					}
					return err
				}
				if slices.Min(buf) != 0 {
					c.Abort()
					return fmt.Errorf("rank %d succeeded with a reused buffer's data", c.Rank())
				}
			}
		})
		for rank, err := range errs {
			ranks.Want(t, err, errcode.Aborted, []int{0})
			check(t, allAre(buffers[rank], reused))
		}
	}
}
