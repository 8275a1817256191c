package benchcmd

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
)

// sweepAll runs opts on ranks in this process, and returns rank 0's table and
// each rank's error.
func sweepAll(t *testing.T, ranks int, opts *options) (string, []error) {
	t.Helper()
	comms, err := ccl.InitAll(t.Context(), ranks)
	if err != nil {
		t.Fatal(err)
	}
	tables, errs := make([]bytes.Buffer, ranks), make([]error, ranks)
	var running sync.WaitGroup
	for rank, comm := range comms {
		running.Go(func() {
			defer comm.Close()
			errs[rank] = sweep(t.Context(), comm, opts, &printer{table: &tables[rank]})
		})
	}
	running.Wait()
	return tables[0].String(), errs
}

func TestEveryCollectivePasses(t *testing.T) {
	for _, c := range collectives {
		for ranks, flags := range map[int]string{
			1: "-d int16",
			2: "-d float64 --memory alloc -u 1",
			3: "-d int8,bfloat16 -o all -m 2",
		} {
			table, errs := sweepAll(t, ranks, parse(t, c.name()+" -r all -b 5 -e 20K -f 60 --iters 1 -w 0 "+flags))
			for rank, err := range errs {
				if err != nil {
					t.Fatalf("%s %s: rank %d of %d: %v\n%s", c.name(), flags, rank, ranks, err, table)
				}
			}
		}
	}
}

func TestOneWrongElementFailsEveryRank(t *testing.T) {
	for _, c := range collectives {
		if !c.movesData() {
			continue
		}
		for _, inPlace := range []bool{false, true} {
			opts := parse(t, c.name()+" -r 1 -b 10000 -e 10000 --iters 1 -w 0")
			opts.collective.run = func(e caller, ctx context.Context, comm *ccl.Comm, a *args) error {
				err := c.run(e, ctx, comm, a)
				if comm.Rank() == 1 && inPlace == (a.scratch != nil) {
					a.dst[len(a.dst)-1] ^= 1
				}
				return err
			}
			table, errs := sweepAll(t, 2, opts)
			for rank, err := range errs {
				if err == nil || !strings.Contains(err.Error(), "wrong elements in the results: 1,") {
					t.Errorf("%s, in place %v: rank %d got error %v", c.name(), inPlace, rank, err)
				}
			}
			if !strings.Contains(table, "Out of bounds values : 1 FAILED") {
				t.Errorf("got table:\n%s", table)
			}
		}
	}
}

func TestMulSumNeedsItsFactors(t *testing.T) {
	for _, e := range elements {
		opts := parse(t, "allreduce -o mulsum -b 1K -e 1K --iters 1 -w 0 -d "+e.String())
		opts.collective.run = func(e caller, ctx context.Context, c *ccl.Comm, a *args) error {
			a.op.scaled = false
			return e.allReduce(ctx, c, a)
		}
		if table, _ := sweepAll(t, 2, opts); !strings.Contains(table, "FAILED") {
			t.Errorf("a plain sum passed:\n%s", table)
		}
	}
}

// A call in a Group is only recorded, so its result is not there on return.
func TestAggregatedCallsAreGrouped(t *testing.T) {
	for flags, want := range map[string]int32{"-m 1": 0, "-m 3": 2 * 2 * 3} {
		var recorded atomic.Int32
		opts := parse(t, "allreduce -b 64 -e 64 --iters 1 -w 0 "+flags)
		opts.collective.run = func(e caller, ctx context.Context, c *ccl.Comm, a *args) error {
			before := slices.Clone(a.dst)
			err := e.allReduce(ctx, c, a)
			if bytes.Equal(before, a.dst) {
				recorded.Add(1)
			}
			return err
		}
		if _, errs := sweepAll(t, 2, opts); errs[0] != nil || recorded.Load() != want {
			t.Errorf("%s: %d calls were recorded, want %d; error %v", flags, recorded.Load(), want, errs[0])
		}
	}
}

func TestUnevenCounts(t *testing.T) {
	s := setting{rank: 1, ranks: 3, total: 61, size: 4}
	apart := allToAllLayout(unevenBlocks)(s)
	s.inPlace = true
	inPlace := allToAllLayout(unevenBlocks)(s)
	for name, c := range map[string]struct{ got, want []int }{
		"gathered":          {gatherLayout(unevenBlocks)(s).dstCounts, []int{10, 20, 31}},
		"scattered":         {reduceScatterLayout(unevenBlocks)(s).srcCounts, []int{10, 20, 31}},
		"sent":              {apart.srcCounts, []int{31, 10, 20}},
		"received":          {apart.dstCounts, []int{20, 10, 31}},
		"sent in place":     {inPlace.srcCounts, []int{20, 31, 10}},
		"received in place": {inPlace.dstCounts, []int{20, 31, 10}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
