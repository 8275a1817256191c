package benchcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/hostmem"
	"github.com/goccl/goccl/tools/goccl/internal/sizeflag"
)

// sweeper is one rank's state while it measures.
type sweeper struct {
	*options
	comm        *ccl.Comm
	dst, src    []byte
	accelerator *accelerator // nil on the host

	testCase
	own      *pattern         // makes this rank's input
	patterns map[int]*pattern // by the origin of a part
	shift    int              // of the pattern, in the last call
	ownWrong int64            // This rank keeps its own count, because the totals pass through the code under test.
}

// sweep measures every case at every size, and fails if any result was wrong.
func sweep(ctx context.Context, comm *ccl.Comm, opts *options, out *printer) error {
	roots, err := opts.root.roots(opts.collective, comm.Size())
	if err != nil {
		return err
	}
	s := &sweeper{options: opts, comm: comm}
	free, err := s.allocate()
	if err != nil {
		return err
	}
	defer free()
	if s.onDevice {
		s.accelerator = new(accelerator)
		defer s.accelerator.close()
		if err := s.accelerator.open(ctx, s); err != nil {
			return err
		}
	}

	out.begin(comm.Size(), opts)
	var skipped error
	var measured bool
	for cycle := 0; cycle < s.runCycles || s.runCycles == 0; cycle++ {
		for _, tc := range s.cases {
			s.setCase(tc)
			err := s.measureCase(ctx, roots, out)
			switch {
			case err == nil:
				measured = true
			case s.backendLacks(err):
				out.printf("# skipped %v of %v, which the backend lacks\n", tc.op, tc.element)
				skipped = err
			default:
				return err
			}
		}
		if !measured {
			return skipped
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

// backendLacks reports whether a device's backend has refused a type or an op.
// All ranks get that error alike, and it leaves the communicator usable.
func (s *sweeper) backendLacks(err error) bool {
	return s.onDevice && errors.Is(err, errcode.Unsupported) && s.accelerator.comm.Err() == nil
}

func (s *sweeper) measureCase(ctx context.Context, roots []int, out *printer) error {
	for _, root := range roots {
		for size := range s.sizes() {
			r, err := s.measureSize(ctx, root, size)
			if err != nil {
				return fmt.Errorf("%w (rank %d, type %s, op %s, %d bytes)", err, s.comm.Rank(), r.Type, r.Op, size)
			}
			out.add(r)
		}
	}
	return nil
}

// allocate makes buffers that hold the largest size, aligned for any type.
func (s *sweeper) allocate() (free func(), err error) {
	words := (int(s.maxBytes)*s.aggIters+7)/8 + s.unalign
	if hostmem.Exceeds(uint64(words) * 2 * 8) {
		return nil, fmt.Errorf("two buffers of %v (--maxbytes times --agg-iters) are more than this host's memory", s.maxBytes*sizeflag.Bytes(s.aggIters))
	}
	if s.memory != allocMemory {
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

func (s *sweeper) setCase(tc testCase) {
	s.testCase = tc
	if s.collective.kind.Reduces() {
		s.own = tc.element.newPattern(tc.op, s.comm.Rank(), s.comm.Size(), s.collective.terms(s.comm.Rank(), s.comm.Size()))
		s.patterns = map[int]*pattern{allRanks: s.own}
		return
	}
	s.patterns = map[int]*pattern{}
	for rank := range s.comm.Size() {
		s.patterns[rank] = copyPattern(tc.element.Size(), rank)
	}
	s.own = s.patterns[s.comm.Rank()]
}

// measureSize returns the same result on every rank.
func (s *sweeper) measureSize(ctx context.Context, root, size int) (r result, err error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(s.timeout)*time.Second)
		defer cancel()
	}
	set := setting{rank: s.comm.Rank(), ranks: s.comm.Size(), root: root, total: size / s.own.size, size: s.own.size}
	l := s.collective.layoutOf(set)
	r = result{Size: l.total * set.size, Count: l.count, Type: none, Op: none, Root: root}
	if s.collective.movesData() {
		r.Type = s.element.String()
	}
	if s.collective.kind.Reduces() {
		r.Op = s.op.String()
	}
	if r.OutOfPlace, err = s.measure(ctx, set); err != nil {
		return r, err
	}
	set.inPlace = true
	r.InPlace, err = s.measure(ctx, set)
	return r, err
}

// calls returns the arguments of one iteration's calls, each on its own part of the buffers.
func (s *sweeper) calls(set setting, l layout) []args {
	calls := make([]args, s.aggIters)
	for i := range calls {
		slice := func(buf []byte, at span) []byte {
			return buf[(s.unalign+i*l.total+at.start)*set.size:][:at.count*set.size]
		}
		calls[i] = args{
			dst: slice(s.dst, l.dst), src: slice(s.src, l.src),
			dstCounts: l.dstCounts, srcCounts: l.srcCounts,
			op: s.op, factor: s.own.factor, root: set.root,
		}
		if set.inPlace {
			calls[i].src, calls[i].scratch = slice(s.dst, l.src), slice(s.src, span{0, l.total})
		}
	}
	return calls
}

// iteration is the timed step, between those that move its input and its result.
type iteration struct{ before, run, after func() error }

func (s *sweeper) iteration(ctx context.Context, calls []args) iteration {
	if s.onDevice {
		return s.accelerator.iteration(ctx, s, calls)
	}
	issue := func(c *ccl.Comm) error {
		for i := range calls {
			if err := s.collective.run(s.element.caller, ctx, c, &calls[i]); err != nil {
				return err
			}
		}
		return nil
	}
	nothing := func() error { return nil }
	if len(calls) > 1 {
		return iteration{nothing, func() error { return s.comm.Group(ctx, issue) }, nothing}
	}
	return iteration{nothing, func() error { return issue(s.comm) }, nothing}
}

// measure times the calls of one setting. Barriers keep each rank's filling and
// checking out of the others' timed regions.
func (s *sweeper) measure(ctx context.Context, set setting) (timing, error) {
	l := s.collective.layoutOf(set)
	calls := s.calls(set, l)
	steps := s.iteration(ctx, calls)
	var total time.Duration
	var wrong int64
	epoch := time.Now()
	for iter := -s.warmupIters; iter < s.iters; iter++ {
		s.shift = (s.shift + 1) % period
		for i := range calls {
			s.own.fill(calls[i].src, s.shift+i)
		}
		if err := steps.before(); err != nil {
			return timing{}, err
		}
		if err := s.comm.Barrier(ctx); err != nil {
			return timing{}, err
		}
		start := time.Since(epoch)
		if err := steps.run(); err != nil {
			return timing{}, err
		}
		end := time.Since(epoch)
		if iter >= 0 {
			total += end - start
		}
		if err := s.comm.Barrier(ctx); err != nil {
			return timing{}, err
		}
		if err := steps.after(); err != nil {
			return timing{}, err
		}
		for i := 0; i < len(calls) && s.check != 0; i++ {
			wrong += s.wrong(calls[i].dst, l.parts, s.shift+i)
		}
	}
	s.ownWrong += wrong
	return s.combine(ctx, total, wrong, l.total*set.size)
}

// wrong counts the elements of dst that are not those of parts.
func (s *sweeper) wrong(dst []byte, parts []part, shift int) (count int64) {
	for _, part := range parts {
		p := s.patterns[part.from]
		count += p.wrong(dst[:part.count*p.size], shift+part.start)
		dst = dst[part.count*p.size:]
	}
	return count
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
