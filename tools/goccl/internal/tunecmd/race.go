package tunecmd

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

const (
	elementSize = 4
	batchTime   = time.Millisecond
	mostCalls   = 200 // in a batch
)

// A call is a collective on float32, with root 0.
type call struct {
	run func(ctx context.Context, c *ccl.Comm, dst, src []float32) error
	// dstBlocks and srcBlocks say which buffers have a block for each rank.
	dstBlocks, srcBlocks bool
	sums, onlyRoot       bool
}

var calls = map[tuning.Collective]call{
	tuning.AllReduce: {sums: true, run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.AllReduce(ctx, c, dst, src, ccl.Sum)
	}},
	tuning.Broadcast: {run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		if c.Rank() == 0 {
			dst = src
		}
		return ccl.Broadcast(ctx, c, dst, 0)
	}},
	tuning.Reduce: {sums: true, onlyRoot: true, run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Reduce(ctx, c, dst, src, ccl.Sum, 0)
	}},
	tuning.AllGather: {dstBlocks: true, run: ccl.AllGather[float32]},
	tuning.ReduceScatter: {srcBlocks: true, sums: true, run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.ReduceScatter(ctx, c, dst, src, ccl.Sum)
	}},
	tuning.Gather: {dstBlocks: true, onlyRoot: true, run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Gather(ctx, c, dst, src, 0)
	}},
	tuning.Scatter: {srcBlocks: true, run: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Scatter(ctx, c, dst, src, 0)
	}},
	tuning.AllToAll: {dstBlocks: true, srcBlocks: true, run: ccl.AllToAll[float32]},
}

// blocks returns how many the longer buffer has.
func (c call) blocks(ranks int) int {
	if c.dstBlocks || c.srcBlocks {
		return ranks
	}
	return 1
}

type buffers struct{ dst, src []float32 }

// race times the communicators in turns at one size, and returns each one's microseconds.
// All ranks get the same figures. Each round is compared within itself, since machines drift.
func (t *tuner) race(ctx context.Context, comms []*ccl.Comm, collective tuning.Collective, size int, b buffers) ([]float64, error) {
	c := calls[collective]
	cut := func(buf []float32, blocks bool) []float32 {
		if blocks {
			return buf[:size/elementSize*t.comm.Size()]
		}
		return buf[:size/elementSize]
	}
	b = buffers{cut(b.dst, c.dstBlocks), cut(b.src, c.srcBlocks)}
	rounds, count := make([][]float64, t.rounds+1), 1
	for round := range rounds {
		times := make([]float64, len(comms)+1)
		start := time.Now()
		for turn := range comms {
			i := (round + turn) % len(comms)
			var err error
			if times[i], err = t.batch(ctx, comms[i], collective, b, count); err != nil {
				return nil, err
			}
		}
		times[len(comms)] = float64(time.Since(start)) / float64(len(comms)*count)
		if err := ccl.AllReduce(ctx, t.comm, times, times, ccl.Max); err != nil {
			return nil, err
		}
		rounds[round], count = times, min(max(int(float64(batchTime)/times[len(comms)]), 1), mostCalls)
	}
	rounds = rounds[1:] // the first only warms up
	first, times := median(rounds, func(r []float64) float64 { return r[0] }), make([]float64, len(comms))
	for i := range times {
		times[i] = first * median(rounds, func(r []float64) float64 { return r[i] / r[0] })
	}
	return times, nil
}

// batch returns the mean microseconds of some calls. Writing the input and reading
// the result leave the caches as a program would, and are not timed.
func (t *tuner) batch(ctx context.Context, comm *ccl.Comm, collective tuning.Collective, b buffers, count int) (float64, error) {
	c := calls[collective]
	hasResult := (!c.onlyRoot || comm.Rank() == 0) && (collective != tuning.Broadcast || comm.Rank() > 0)
	var total time.Duration
	for range count {
		// Powers of two add up exactly.
		t.made++
		want := float32(math.Ldexp(1, t.made%4))
		fill(b.src, want)
		if err := t.comm.Barrier(ctx); err != nil {
			return 0, err
		}
		start := time.Since(t.epoch)
		if err := c.run(ctx, comm, b.dst, b.src); err != nil {
			return 0, err
		}
		total += max(time.Since(t.epoch)-start, 1)
		if err := t.comm.Barrier(ctx); err != nil {
			return 0, err
		}
		if c.sums {
			want *= float32(comm.Size())
		}
		if hasResult && !filled(b.dst, want) {
			return 0, fmt.Errorf("rank %d got a wrong result from %v of %d bytes", comm.Rank(), collective, len(b.dst)*elementSize)
		}
	}
	return float64(total) / float64(count) / 1e3, nil
}

func fill(buf []float32, value float32) {
	const run = 256 // short copies use ordinary stores
	buf[0] = value
	for n := 1; n < len(buf); {
		n += copy(buf[n:], buf[:min(n, run)])
	}
}

func filled(buf []float32, value float32) bool {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&buf[0])), len(buf)*elementSize)
	return buf[0] == value && bytes.Equal(raw[elementSize:], raw[:len(raw)-elementSize])
}

func median[T any](all []T, of func(T) float64) float64 {
	values := make([]float64, len(all))
	for i := range all {
		values[i] = of(all[i])
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
