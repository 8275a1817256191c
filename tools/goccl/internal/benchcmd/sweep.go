package benchcmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
)

// sweeper is one rank's state while it measures.
type sweeper struct {
	*options
	collective collective
	comm       *ccl.Comm
	dst, src   []byte
	shift      int   // of the pattern, in the last call
	ownWrong   int64 // counted here too, because the totals pass through the code under test
}

// sweep measures every case at every size, and fails if any result was wrong.
func sweep(ctx context.Context, comm *ccl.Comm, c collective, opts *options, out *printer) error {
	s := &sweeper{options: opts, collective: c, comm: comm}
	free, err := s.allocate()
	if err != nil {
		return err
	}
	defer free()

	out.begin(c, comm.Size(), opts)
	for cycle := 0; cycle < s.runCycles || s.runCycles == 0; cycle++ {
		for _, tc := range s.cases {
			p := tc.element.newPattern(tc.op, comm.Rank(), comm.Size())
			for size := range s.sizes() {
				r, err := s.measureSize(ctx, tc, p, size/p.size)
				if err != nil {
					return fmt.Errorf("%w (rank %d, %v %v of %d bytes)", err, comm.Rank(), tc.element, tc.op, size)
				}
				out.add(r)
			}
		}
	}
	if err := out.end(); err != nil {
		return err
	}
	// A launcher may end rank 0 as soon as another fails, so let it print first.
	if err := comm.Barrier(ctx); err != nil {
		return err
	}
	if wrong := max(out.report.Wrong, s.ownWrong); wrong > 0 {
		return fmt.Errorf("wrong elements in the results: %d, of which %d on rank %d", wrong, s.ownWrong, comm.Rank())
	}
	return nil
}

// allocate makes buffers that hold the largest size, aligned for any type.
func (s *sweeper) allocate() (free func(), err error) {
	words := (int(s.maxBytes)*s.aggIters+7)/8 + s.unalign
	if total, ok := hostMemory(); ok && uint64(words)*2*8 > total {
		return nil, fmt.Errorf("two buffers of %v (--maxbytes times --agg-iters) are more than this host's memory", s.maxBytes*byteSize(s.aggIters))
	}
	if s.memory == sliceMemory {
		s.dst, s.src = view[byte](make([]uint64, words)), view[byte](make([]uint64, words))
		return func() {}, nil
	}
	dst, err := ccl.Alloc[uint64](s.comm, words)
	if err != nil {
		return nil, err
	}
	src, err := ccl.Alloc[uint64](s.comm, words)
	if err != nil {
		_ = ccl.Free(dst)
		return nil, err
	}
	s.dst, s.src = view[byte](dst), view[byte](src)
	return func() { _, _ = ccl.Free(dst), ccl.Free(src) }, nil
}

// measureSize returns the same result on every rank.
func (s *sweeper) measureSize(ctx context.Context, tc testCase, p *pattern, count int) (r result, err error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(s.timeout)*time.Second)
		defer cancel()
	}
	size := count * p.size
	r = result{Size: size, Count: count, Type: tc.element.String(), Op: tc.op.String(), Root: noRoot}
	dst, src := s.dst[s.unalign*p.size:], s.src[s.unalign*p.size:]
	if r.OutOfPlace, err = s.measure(ctx, tc, p, dst, src, size); err != nil {
		return r, err
	}
	r.InPlace, err = s.measure(ctx, tc, p, dst, dst, size)
	return r, err
}

// measure times calls of size bytes. Barriers keep each rank's filling and
// checking out of the others' timed regions.
func (s *sweeper) measure(ctx context.Context, tc testCase, p *pattern, dst, src []byte, size int) (timing, error) {
	var total time.Duration
	var wrong int64
	epoch := time.Now()
	for i := -s.warmupIters; i < s.iters; i++ {
		s.shift = (s.shift + 1) % period
		for call := range s.aggIters {
			p.fill(src[call*size:][:size], s.shift+call)
		}
		if err := s.comm.Barrier(ctx); err != nil {
			return timing{}, err
		}
		start := time.Since(epoch)
		for call := range s.aggIters {
			if err := s.collective.call(ctx, s.comm, tc.element, dst[call*size:][:size], src[call*size:][:size], tc.op); err != nil {
				return timing{}, err
			}
		}
		if end := time.Since(epoch); i >= 0 {
			total += end - start
		}
		if err := s.comm.Barrier(ctx); err != nil {
			return timing{}, err
		}
		for call := 0; call < s.aggIters && s.check != 0; call++ {
			wrong += p.wrong(dst[call*size:][:size], s.shift+call)
		}
	}
	s.ownWrong += wrong
	return s.combine(ctx, total, wrong, size)
}

// combine turns each rank's total time and wrong elements into one timing.
func (s *sweeper) combine(ctx context.Context, total time.Duration, wrong int64, size int) (timing, error) {
	ranks := s.comm.Size()
	sums := make([]int64, ranks+1)
	sums[s.comm.Rank()], sums[ranks] = int64(total), wrong
	if err := ccl.AllReduce(ctx, s.comm, sums, sums, ccl.Sum); err != nil {
		return timing{}, err
	}
	nanoseconds := max(average(s.average, sums[:ranks]), 1) / float64(s.iters) / float64(s.aggIters)
	t := timing{Time: nanoseconds / 1e3, AlgBW: float64(size) / nanoseconds}
	t.BusBW = t.AlgBW * s.collective.busFactor(ranks)
	if s.check != 0 {
		t.Wrong = &sums[ranks]
	}
	return t, nil
}

func average(kind int, times []int64) float64 {
	switch kind {
	case averageRank0:
		return float64(times[0])
	case averageMin:
		return float64(slices.Min(times))
	case averageMax:
		return float64(slices.Max(times))
	}
	sum := 0.0
	for _, t := range times {
		sum += float64(t)
	}
	return sum / float64(len(times))
}
