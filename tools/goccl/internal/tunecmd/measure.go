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
	elementSize   = 4
	batchTime     = time.Millisecond
	maxBatchCalls = 200
)

// calls makes each collective that can be tuned: on float32, with Sum and root 0.
var calls = map[tuning.Collective]func(ctx context.Context, c *ccl.Comm, dst, src []float32) error{
	tuning.AllReduce: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.AllReduce(ctx, c, dst, src, ccl.Sum)
	},
	tuning.Broadcast: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		if c.Rank() == 0 {
			dst = src
		}
		return ccl.Broadcast(ctx, c, dst, 0)
	},
	tuning.Reduce: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Reduce(ctx, c, dst, src, ccl.Sum, 0)
	},
	tuning.AllGather: ccl.AllGather[float32],
	tuning.ReduceScatter: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.ReduceScatter(ctx, c, dst, src, ccl.Sum)
	},
	tuning.Gather: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Gather(ctx, c, dst, src, 0)
	},
	tuning.Scatter: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Scatter(ctx, c, dst, src, 0)
	},
	tuning.AllToAll: ccl.AllToAll[float32],
	tuning.Scan: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.Scan(ctx, c, dst, src, ccl.Sum)
	},
	tuning.ExclusiveScan: func(ctx context.Context, c *ccl.Comm, dst, src []float32) error {
		return ccl.ExclusiveScan(ctx, c, dst, src, ccl.Sum)
	},
}

// blocksIn returns how many blocks a collective's longer buffer has.
func blocksIn(c tuning.Collective, ranks int) int {
	return max(c.DstBlocks(true).Elements(1, ranks), c.SrcBlocks(true).Elements(1, ranks))
}

// receivesResult reports whether calls writes a rank's dst. The root of a broadcast uses only src.
func receivesResult(c tuning.Collective, rank int) bool {
	if c == tuning.Broadcast {
		return rank != 0
	}
	return c.DstBlocks(rank == 0) != tuning.NoBlock
}

// terms returns how many ranks' inputs are in each element of a rank's result.
func terms(c tuning.Collective, rank, ranks int) int {
	switch {
	case c == tuning.Scan:
		return rank + 1
	case c == tuning.ExclusiveScan:
		return rank
	case c.Reduces():
		return ranks
	}
	return 1
}

type buffers struct{ dst, src []float32 }

// compare times the communicators in turns at one size, and returns each one's microseconds for a call.
// All ranks get the same times. Only times of the same round are compared, since a machine's speed drifts.
func (t *tuner) compare(ctx context.Context, comms []*ccl.Comm, c tuning.Collective, size int, b buffers) ([]float64, error) {
	count, ranks := size/elementSize, t.comm.Size()
	b.dst = b.dst[:c.DstBlocks(true).Elements(count, ranks)]
	b.src = b.src[:c.SrcBlocks(true).Elements(count, ranks)]

	var rounds [][]float64
	batchCalls := 1
	for round := range t.rounds + 1 {
		times, perCall, err := t.round(ctx, comms, round, c, b, batchCalls)
		if err != nil {
			return nil, err
		}
		batchCalls = min(max(int(float64(batchTime)/perCall), 1), maxBatchCalls)
		if round > 0 { // The first round only warms up.
			rounds = append(rounds, times)
		}
	}
	first := median(rounds, func(r []float64) float64 { return r[0] })
	times := make([]float64, len(comms))
	for i := range times {
		times[i] = first * median(rounds, func(r []float64) float64 { return r[i] / r[0] })
	}
	return times, nil
}

// round times one batch on each communicator. The round's number decides which goes first. It returns their
// microseconds for a call, and the nanoseconds that a call took with all its untimed work, each on the slowest rank.
func (t *tuner) round(ctx context.Context, comms []*ccl.Comm, number int, c tuning.Collective, b buffers, batchCalls int) (times []float64, perCall float64, err error) {
	n := len(comms)
	times = make([]float64, n+1)
	start := time.Now()
	for turn := range n {
		i := (number + turn) % n
		if times[i], err = t.batch(ctx, comms[i], c, b, batchCalls); err != nil {
			return nil, 0, err
		}
	}
	times[n] = float64(time.Since(start)) / float64(n*batchCalls)
	err = ccl.AllReduce(ctx, t.comm, times, times, ccl.Max)
	return times[:n], times[n], err
}

// batch returns the mean microseconds of some calls. Writing the input and reading
// the result leave the caches as a program would, and are not timed.
func (t *tuner) batch(ctx context.Context, comm *ccl.Comm, c tuning.Collective, b buffers, count int) (float64, error) {
	call := calls[c]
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
		if err := call(ctx, comm, b.dst, b.src); err != nil {
			return 0, err
		}
		total += max(time.Since(t.epoch)-start, 1)
		if err := t.comm.Barrier(ctx); err != nil {
			return 0, err
		}
		want *= float32(terms(c, comm.Rank(), comm.Size()))
		if receivesResult(c, comm.Rank()) && !filled(b.dst, want) {
			return 0, fmt.Errorf("rank %d got a wrong result from %v of %d bytes", comm.Rank(), c, len(b.dst)*elementSize)
		}
	}
	return float64(total) / float64(count) / 1e3, nil
}

func fill(buf []float32, value float32) {
	const run = 256 // Short copies use ordinary stores, which leave the buffer in the cache.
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
