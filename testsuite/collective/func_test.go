package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// A funcCall is one of the four reductions by a function. terms is how many of n ranks are in a rank's result, or -1 if it gets none.
type funcCall struct {
	name  string
	call  func(ctx context.Context, c *ccl.Comm, dst, src []int32, f ccl.Func[int32], opts ...ccl.FuncOption) error
	terms func(rank, n int) int
}

var funcCalls = []funcCall{
	{"all-reduce", ccl.AllReduceFunc[int32], func(_, n int) int { return n }},
	{"scan", ccl.ScanFunc[int32], func(rank, _ int) int { return rank + 1 }},
	{"exclusive-scan", ccl.ExclusiveScanFunc[int32], func(rank, _ int) int { return rank }},
	{"reduce", func(ctx context.Context, c *ccl.Comm, dst, src []int32, f ccl.Func[int32], opts ...ccl.FuncOption) error {
		return ccl.ReduceFunc(ctx, c, dst, src, f, 1, opts...)
	}, func(rank, n int) int { return map[bool]int{true: n, false: -1}[rank == 1] }},
}

// mirror returns a function that needs each run of width elements whole, and the ranks in order.
func mirror(width int) ccl.Func[int32] {
	return func(acc, next []int32) {
		for at := 0; at < len(acc); at += width {
			for i := range width {
				acc[at+i] = 3*acc[at+i] + next[at+width-1-i]
			}
		}
	}
}

// fold applies f to the messages of some ranks, as a reduction must.
func fold(f ccl.Func[int32], ranks []int, count int) []int32 {
	if len(ranks) == 0 {
		return make([]int32, count)
	}
	result := message(ranks[0], count)
	for _, rank := range ranks[1:] {
		f(result, message(rank, count))
	}
	return result
}

// check makes the call and compares its result with a fold over the live ranks.
func (k funcCall) check(ctx context.Context, c *ccl.Comm, width, operands int, inPlace bool) error {
	src := message(c.Rank(), width*operands)
	dst := src
	if !inPlace {
		dst = make([]int32, len(src))
	}
	if err := k.call(ctx, c, dst, src, mirror(width), ccl.Width(width)); err != nil {
		return err
	}
	live := c.Live()
	terms := k.terms(slices.Index(live, c.Rank()), len(live))
	if terms < 0 {
		return nil
	}
	return oracle.Same(fmt.Sprintf("%s of %d × %d", k.name, operands, width), dst, fold(mirror(width), live[:terms], len(src)))
}

// The operands range from a few bytes to several messages.
func TestFuncGetsWholeOperandsInRankOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, setting := range []string{"GOCCL_ALGO=", "GOCCL_ALGO=TwoShot,Ring", "GOCCL_ALGO=Tree,Binomial,Bruck", "GOCCL_PROTO=LL", smallPool} {
			ranks.Must(t, on.comms(t, 3, setting), func(c *ccl.Comm) error {
				for _, k := range funcCalls {
					for i, shape := range [][2]int{{3, 1}, {3, 30_001}, {1025, 70}, {5001, 1}, {5001, 13}, {16_384, 4}, {40_001, 1}, {40_001, 3}, {40_001, 0}} {
						if err := k.check(t.Context(), c, shape[0], shape[1], i%3 != 0); err != nil {
							return fmt.Errorf("%s: %w", setting, err)
						}
					}
				}
				return nil
			})
		}
	})
}

// The struct's size is odd, so no message is a whole number of them by chance.
func TestFuncOnStructs(t *testing.T) {
	type digits struct {
		Digits [6]uint8
		Count  uint8
	}
	join := func(acc, next []digits) {
		for i := range acc {
			acc[i].Count += uint8(copy(acc[i].Digits[acc[i].Count:], next[i].Digits[:next[i].Count]))
		}
	}
	everywhere(t, func(t *testing.T, on layout) {
		ranks.Must(t, on.comms(t, 4), func(c *ccl.Comm) error {
			data := make([]digits, 100_003)
			for i := range data {
				data[i] = digits{[6]uint8{uint8(i + c.Rank())}, 1}
			}
			if err := errors.Join(ccl.AllReduceFunc(t.Context(), c, data, data, join), ccl.ScanFunc(t.Context(), c, nil, []struct{}{}, func(_, _ []struct{}) {})); err != nil {
				return err
			}
			for i, got := range data {
				if d := uint8(i); got != (digits{[6]uint8{d, d + 1, d + 2, d + 3}, 4}) {
					return fmt.Errorf("element %d is %v", i, got)
				}
			}
			return nil
		})
	})
}

// A C compiler may assume that an operand of 16 bytes is aligned to 16, whatever lies before it in a message.
func TestFuncGetsAlignedOperands(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		ranks.Must(t, on.comms(t, 3), func(c *ccl.Comm) error {
			data := make([]int32, 5)[1:]
			return ccl.AllReduceFunc(t.Context(), c, data, data, func(acc, next []int32) {
				if (uintptr(unsafe.Pointer(&acc[0]))|uintptr(unsafe.Pointer(&next[0])))%16 != 0 {
					t.Errorf("the operands are at %p and %p", acc, next)
				}
			}, ccl.Width(4))
		})
	})
}

func TestPanicInFuncFailsTheCallOnAllRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for i, k := range funcCalls {
			// A long started call runs on the library's own goroutine.
			for j, count := range []int{1, large} {
				culprit := map[bool]int{true: 1, false: 2}[k.name == "reduce"]
				comms := on.comms(t, 3, smallPool, "GOCCL_ALGO=OneShot", fmt.Sprint("GOCCL_RECOVERY_ENABLE=", (i+j)%2 == 0))
				errs := ranks.Each(comms, func(c *ccl.Comm) error {
					data := make([]int32, count)
					call := func(g *ccl.Comm) error {
						return k.call(t.Context(), g, data, data, func(acc, _ []int32) {
							if c.Rank() == culprit {
								acc[len(acc)]++
							}
						})
					}
					if count == 1 {
						return call(c)
					}
					work := c.Start(t.Context(), call)
					<-work.Done()
					return work.Wait()
				})
				for _, err := range errs {
					ranks.Want(t, err, errcode.Aborted, []int{culprit}, k.name+" #1", fmt.Sprint("function failed on rank ", culprit), "panic at func_test.go:", "index out of range")
				}
			}
		}
	})
}

func TestFuncGivesUpWithAnError(t *testing.T) {
	for _, err := range ranks.Each(ranks.New(t, 2), func(c *ccl.Comm) error {
		return ccl.ReduceFunc(t.Context(), c, []int32{0}, []int32{0}, func(_, _ []int32) { panic(errors.New("overflow")) }, 0)
	}) {
		ranks.Want(t, err, errcode.Aborted, []int{0}, "function failed on rank 0: overflow")
	}
}

func TestFuncRefusesBadArguments(t *testing.T) {
	data := make([]int32, 6)
	for phrase, call := range map[string]func(c *ccl.Comm) error{
		"function is nil": func(c *ccl.Comm) error { return ccl.AllReduceFunc(t.Context(), c, data, data, nil) },
		"pointer": func(c *ccl.Comm) error {
			names := []string{"a"}
			return ccl.AllReduceFunc(t.Context(), c, names, names, func(_, _ []string) {})
		},
		"width is 0":     func(c *ccl.Comm) error { return ccl.AllReduceFunc(t.Context(), c, data, data, mirror(1), ccl.Width(0)) },
		"not a multiple": func(c *ccl.Comm) error { return ccl.AllReduceFunc(t.Context(), c, data, data, mirror(1), ccl.Width(4)) },
	} {
		c := ranks.New(t, 1)[0]
		// The good calls teach the communicator to expect one more of their shape.
		for range 3 {
			check(t, ccl.AllReduceFunc(t.Context(), c, data, data, mirror(1)))
		}
		ranks.WantCode(t, call(c), errcode.InvalidArgument, phrase)
	}
}

func TestFuncOfABindingGetsItsElements(t *testing.T) {
	pair, err := foreign.Struct(8, []foreign.Field{{Type: foreign.Basic(dtype.I32), Count: 2}})
	check(t, err)
	ranks.Must(t, ranks.New(t, 2), func(c *ccl.Comm) error {
		data := message(c.Rank(), 6)
		described := []foreign.Buffer{{Data: unsafe.Pointer(&data[0]), Count: 3, Type: pair}}
		err := ccl.AllReduceFunc(t.Context(), c, described, described, func(acc, next []foreign.Buffer) {
			mirror(2)(unsafe.Slice((*int32)(acc[0].Data), 2*acc[0].Count), unsafe.Slice((*int32)(next[0].Data), 2*next[0].Count))
		})
		return errors.Join(err, oracle.Same("data", data, fold(mirror(2), []int{0, 1}, 6)))
	})
}

func TestWidthsThatDifferAreAMismatch(t *testing.T) {
	for rank, err := range ranks.Each(ranks.New(t, 2), func(c *ccl.Comm) error {
		data := make([]int32, 6)
		return ccl.AllReduceFunc(t.Context(), c, data, data, mirror(1), ccl.Width(2+c.Rank()))
	}) {
		ranks.WantCode(t, err, errcode.Mismatch, fmt.Sprint("this rank's width is ", 2+rank))
	}
}

// Small all-reduces in a group are fused if they have the same op, but each of these has its own function.
func TestFuncsInOneGroupStayApart(t *testing.T) {
	ranks.Must(t, ranks.New(t, 2), func(c *ccl.Comm) error {
		sum, product := []int32{3}, []int32{3}
		err := c.Group(t.Context(), func(g *ccl.Comm) error {
			return errors.Join(
				ccl.AllReduceFunc(t.Context(), g, sum, sum, func(acc, next []int32) { acc[0] += next[0] }),
				ccl.AllReduceFunc(t.Context(), g, product, product, func(acc, next []int32) { acc[0] *= next[0] }))
		})
		return errors.Join(err, allAre(sum, 6), allAre(product, 9))
	})
}

func TestFuncSkipsADeadRank(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for i, k := range funcCalls {
			dead := map[bool]int{true: 0, false: 2}[i%2 == 0]
			job := on.job(4, "GOCCL_RECOVERY_ENABLE=true", smallPool)
			job.Faults = []ccltest.Fault{ccltest.Kill(dead, 2)}
			job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
				for range 3 {
					if err := k.check(ctx, c, 3, 10_000, true); err != nil {
						return err
					}
				}
				if slices.Contains(c.Live(), dead) {
					return errors.New("the dead rank counts as live")
				}
				return nil
			})
		}
	})
}

// A function that assigns a whole struct may leave other padding on each rank.
func TestRecoveryIgnoresThePaddingOfAFuncsResult(t *testing.T) {
	type padded struct {
		Sum  int64
		Flag bool
	}
	everywhere(t, func(t *testing.T, on layout) {
		job := on.job(4, "GOCCL_RECOVERY_ENABLE=true")
		job.Faults = []ccltest.Fault{ccltest.Kill(3, 3)}
		job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
			for range 4 {
				data := []padded{{Sum: 1}}
				err := ccl.AllReduceFunc(ctx, c, data, data, func(acc, next []padded) {
					acc[0].Sum += next[0].Sum
					*(*byte)(unsafe.Add(unsafe.Pointer(&acc[0].Flag), 1)) = byte(c.Rank())
				})
				if err != nil {
					return err
				}
				if int(data[0].Sum) != len(c.Live()) {
					return fmt.Errorf("the sum over %v is %d", c.Live(), data[0].Sum)
				}
			}
			return nil
		})
	})
}

func TestLongOperandsLeaveNoMemoryBehind(t *testing.T) {
	const width, operandBytes = 1 << 20, 4 << 20
	comms := ranks.New(t, 3)
	// The second call runs the first's program again, and the last is empty.
	for _, operands := range []int{1, 1, 0} {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		ranks.Must(t, comms, func(c *ccl.Comm) error { return funcCalls[0].check(t.Context(), c, width, operands, true) })
		runtime.GC()
		runtime.ReadMemStats(&after)
		// An engine may still point to its rank's last buffer.
		if kept := int64(after.HeapAlloc) - int64(before.HeapAlloc); kept > 5*operandBytes {
			t.Errorf("a call on %d operands has kept %d bytes", operands, kept)
		}
		if taken := after.TotalAlloc - before.TotalAlloc; operands == 0 && taken > operandBytes {
			t.Errorf("an empty call has taken %d bytes", taken)
		}
	}
}

func TestGoexitInFuncFailsTheCommunicator(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for i, way := range []string{"blocking", "blocking", "waited", "waited", "background", "background"} {
			comms := on.comms(t, 2, fmt.Sprint("GOCCL_RECOVERY_ENABLE=", i%2 == 0))
			errs := ranks.Each(comms, func(c *ccl.Comm) error {
				call := func(g *ccl.Comm) error {
					return ccl.ReduceFunc(t.Context(), g, []int32{0}, []int32{0}, func(_, _ []int32) { runtime.Goexit() }, 1)
				}
				if way == "blocking" {
					exited := make(chan struct{})
					go func() {
						defer close(exited)
						_ = call(c) // The barrier returns the failure again.
					}()
					<-exited
					return c.Barrier(t.Context())
				}
				work := c.Start(t.Context(), call)
				if way == "background" {
					<-work.Done()
				}
				return work.Wait()
			})
			for _, err := range errs {
				ranks.Want(t, err, errcode.Aborted, []int{1}, "function failed on rank 1", "runtime.Goexit")
			}
		}
	})
}

func TestErrorShowsAStructCountWhoseBytesOverflow(t *testing.T) {
	data := make([][2]int64, 1)
	for _, count := range []int{math.MaxInt, math.MinInt + 1} {
		err := ccl.GatherV(t.Context(), ranks.New(t, 1)[0], data, data, []int{count}, 0)
		ranks.WantCode(t, err, errcode.InvalidArgument, fmt.Sprint("counts[0] is ", count))
	}
}
