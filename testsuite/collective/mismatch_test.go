package collective

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

type body = func(context.Context, *ccl.Comm) error

// oneDiffers has rank 2 of 4 make the odd call while the others make the usual one, and
// returns each rank's error. A rank that only sends may succeed, and its error is then
// that of its next barrier. oneDiffers also checks that the communicator stays failed.
func (on layout) oneDiffers(t *testing.T, usual, odd body, settings ...string) []error {
	t.Helper()
	comms := on.comms(t, 4, append(settings, smallPool, "GOCCL_TIMEOUT=job=30s")...)
	ranks.Must(t, comms, func(c *ccl.Comm) error { return c.Barrier(t.Context()) })
	return ranks.Each(comms, func(c *ccl.Comm) error {
		call := usual
		if c.Rank() == 2 {
			call = odd
		}
		err := call(t.Context(), c)
		if err == nil {
			err = c.Barrier(t.Context())
		}
		if err != nil && c.Barrier(t.Context()) == nil {
			t.Errorf("rank %d went on after: %v", c.Rank(), err)
		}
		return err
	})
}

// wantMismatch does not check who is blamed, since that depends on which ranks have entered the call.
func wantMismatch(t *testing.T, errs []error, phrases ...string) {
	t.Helper()
	for _, err := range errs {
		ranks.WantCode(t, err, errcode.Mismatch, phrases...)
	}
}

func plain(c tuning.Collective) oracle.Call {
	return oracle.Call{Form: oracle.Form{Collective: c}, Type: dtype.F32, Op: ccl.Sum, Count: 1000}
}

// Rank 2 comes last, so that the error can show every rank.
func TestMismatchShowsBothCalls(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for name, c := range map[string]struct {
			odd  body
			text string
		}{
			"type": {func(ctx context.Context, c *ccl.Comm) error { return sum[int32](ctx, c, 1000) },
				"all-reduce #1: rank 2 passed 1000 × int32, ranks 0-1,3 passed 1000 × float32"},
			"count": {func(ctx context.Context, c *ccl.Comm) error { return sum[float32](ctx, c, 900_000) },
				"all-reduce #1: rank 2 passed 900000 × float32, ranks 0-1,3 passed 1000 × float32"},
			"collective": {plain(tuning.Barrier).Run, "rank 2 called barrier, ranks 0-1,3 called all-reduce"},
		} {
			t.Run(name, func(t *testing.T) {
				comms := on.comms(t, 4)
				var usual []<-chan error
				for _, rank := range []int{0, 1, 3} {
					usual = append(usual, stallIn(t, func() error { return sum[float32](t.Context(), comms[rank], 1000) }))
				}
				for _, err := range []error{c.odd(t.Context(), comms[2]), <-usual[0], <-usual[1], <-usual[2]} {
					ranks.Want(t, err, errcode.Mismatch, []int{2}, c.text)
				}
			})
		}
	})
}

// A difference changes one argument, and lists what the error must show.
type difference struct {
	name    string
	applies func(oracle.Form) bool
	change  func(*oracle.Call)
	phrases []string
}

func hasData(f oracle.Form) bool { return f.Collective != tuning.Barrier }
func even(f oracle.Form) bool    { return hasData(f) && !f.Uneven }

var differences = []difference{
	{"type", hasData, func(k *oracle.Call) { k.Type = dtype.I32 }, []string{"int32", "float32"}},
	{"count", even, func(k *oracle.Call) { k.Count-- }, []string{"× float32"}},
	{"empty", even, func(k *oracle.Call) { k.Count = 0 }, []string{" 0 × float32"}},
	{"protocol", even, func(k *oracle.Call) { k.Count = 100_000 }, []string{"00000 × float32"}},
	{"op", oracle.Form.TakesOp, func(k *oracle.Call) { k.Op = ccl.Max }, []string{"max", "sum"}},
	{"function", func(f oracle.Form) bool { return f.ByFunc }, func(k *oracle.Call) { k.ByFunc = false }, []string{"op func", "op sum"}},
	{"root", func(f oracle.Form) bool {
		c := f.Collective
		return c == tuning.Broadcast || c == tuning.Reduce || c == tuning.Gather || c == tuning.Scatter
	}, func(k *oracle.Call) { k.Root = 2 }, []string{"root"}},
	// The counts are rotated, so their total is the same.
	{"counts", func(f oracle.Form) bool { return f.Uneven }, func(k *oracle.Call) { k.Seed++ }, nil},
}

// The cases mostly sleep, so many run at once.
func TestEveryArgumentIsCompared(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		var cases sync.WaitGroup
		for _, f := range sampleIfShort(on, oracle.Forms()) {
			if f.Collective == tuning.Send {
				continue
			}
			cases.Go(func() {
				for _, d := range differences {
					if !d.applies(f) {
						continue
					}
					usual := plain(f.Collective)
					usual.Form = f
					odd := usual
					d.change(&odd)
					t.Run(fmt.Sprint(f, "/", d.name), func(t *testing.T) { wantMismatch(t, on.oneDiffers(t, usual.Run, odd.Run), d.phrases...) })
				}
			})
		}
		cases.Wait()
	})
}

func TestEveryMethodCompares(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		var cases sync.WaitGroup
		for _, m := range sampleIfShort(on, methods(tuning.AllReduce)) {
			cases.Go(func() {
				for _, p := range lastIfShort(ranks.Protocols()...) {
					if on != oneHost && p != tuning.Simple {
						continue // TCP has one protocol
					}
					for _, d := range differences[:5] {
						odd := plain(tuning.AllReduce)
						d.change(&odd)
						t.Run(fmt.Sprint(m, "-", p, "/", d.name), func(t *testing.T) {
							wantMismatch(t, on.oneDiffers(t, plain(tuning.AllReduce).Run, odd.Run, "GOCCL_ALGO="+string(m), "GOCCL_PROTO="+p.String()), d.phrases...)
						})
					}
				}
			})
		}
		cases.Wait()
	})
}

func TestDifferentCollectivesShowBothNames(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := []tuning.Collective{tuning.AllReduce, tuning.Barrier, tuning.Broadcast, tuning.Reduce, tuning.AllGather, tuning.ReduceScatter, tuning.Gather, tuning.Scatter, tuning.AllToAll}
		var cases sync.WaitGroup
		for _, usual := range sampleIfShort(on, all) {
			cases.Go(func() {
				for _, odd := range all {
					if odd != usual {
						t.Run(fmt.Sprint(usual, "/", odd), func(t *testing.T) {
							wantMismatch(t, on.oneDiffers(t, plain(usual).Run, plain(odd).Run), usual.String(), odd.String())
						})
					}
				}
			})
		}
		cases.Wait()
		split := func(ctx context.Context, c *ccl.Comm) error {
			_, err := c.Split(ctx, 0, 0)
			return err
		}
		wantMismatch(t, on.oneDiffers(t, plain(tuning.AllGather).Run, split), "all-gather", "split")
	})
}

func TestEmptyCallsAreCompared(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		wantMismatch(t, on.oneDiffers(t,
			func(ctx context.Context, c *ccl.Comm) error { return sum[float32](ctx, c, 0) },
			func(ctx context.Context, c *ccl.Comm) error { return sum[int8](ctx, c, 0) }), "0 × int8", "0 × float32")
	})
}

// In a ring, ranks 0 and 2 of 4 send each other nothing.
func TestMismatchBetweenRanksThatExchangeNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 4, "GOCCL_ALGO=Ring")
		for _, err := range ranks.Each([]*ccl.Comm{comms[0], comms[2]}, func(c *ccl.Comm) error {
			return sum[float32](t.Context(), c, 10+c.Rank())
		}) {
			ranks.Want(t, err, errcode.Mismatch, []int{0, 2}, "10 × float32", "12 × float32")
		}
	})
}

// Each rank takes itself for the root, so nobody receives anything.
func TestRanksThatOnlySendLearnAtTheBarrier(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		call := func(ctx context.Context, c *ccl.Comm) error { return ccl.Broadcast(ctx, c, []int8{1}, c.Rank()) }
		wantMismatch(t, on.oneDiffers(t, call, call), "broadcast", "root")
	})
}

func TestSendAndRecvAreCompared(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for name, c := range map[string]struct {
			sent    int
			receive body
			phrases []string
		}{
			"type":    {10, func(ctx context.Context, c *ccl.Comm) error { return ccl.Recv(ctx, c, make([]float32, 10), 0) }, []string{"10 × int32", "10 × float32"}},
			"shorter": {large, func(ctx context.Context, c *ccl.Comm) error { return ccl.Recv(ctx, c, make([]int32, 10), 0) }, []string{fmt.Sprint(large, " × int32"), "10 × int32"}},
			"longer":  {0, func(ctx context.Context, c *ccl.Comm) error { return ccl.Recv(ctx, c, make([]int32, 10), 0) }, []string{" 0 × int32", "10 × int32"}},
		} {
			t.Run(name, func(t *testing.T) {
				send := func(ctx context.Context, comm *ccl.Comm) error {
					if comm.Rank() != 0 {
						return nil
					}
					return ccl.Send(ctx, comm, make([]int32, c.sent), 2)
				}
				wantMismatch(t, on.oneDiffers(t, send, c.receive), c.phrases...)
			})
		}
	})
}

func TestFusedCallsAreCompared(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		// groups makes a group of all-reduces for each list of counts.
		groups := func(lists ...[]int) body {
			return func(ctx context.Context, c *ccl.Comm) error {
				for _, counts := range lists {
					if err := c.Group(ctx, func(g *ccl.Comm) error {
						for _, count := range counts {
							if err := sum[int32](ctx, g, count); err != nil {
								return err
							}
						}
						return nil
					}); err != nil {
						return err
					}
				}
				return nil
			}
		}
		for name, odd := range map[string]body{
			"order of counts": groups([]int{6, 4, 5}),
			"same total":      groups([]int{15}),
			"grouping":        groups([]int{4, 5}, []int{6}),
			"one more":        groups([]int{4, 5, 6, 0}),
		} {
			t.Run(name, func(t *testing.T) { wantMismatch(t, on.oneDiffers(t, groups([]int{4, 5, 6}), odd), "all-reduce") })
		}
	})
}
