//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/topo"
)

// This file and c/loop.c must do the same: change both or neither.
const (
	elementSize    = 4
	pageSize       = 4096
	sharedPageSize = 4096
	clockReads     = 10000
	barrierRepeats = 100

	// A rank yields after so many spins, which take several microseconds, since
	// an unbound peer may be waiting for the same CPU.
	spinsBeforeYield = 1 << 14

	// The input repeats after this many elements, and moves on by one with each
	// timed region. A prime never lines up with a library's chunks, and a short copy
	// uses plain vector stores in both languages.
	period = 251
)

// sharedPage is the page that a run's ranks share.
type sharedPage struct {
	arrivals atomic.Uint64 // how many times any rank has entered spinBarrier
	_        [120]byte
	lastCall atomic.Uint64 // the call that ends the batch; rank 0 writes it
	_        [120]byte
	pingPong atomic.Uint64 // rank 0 writes it when it is even, and rank 1 when it is odd
}

// style is how goccl's ranks make their calls.
type style struct {
	Memory string
	// Pieces, unless 0, is how many all-reduces each step is divided into.
	Pieces      int
	Grouped     bool   // the pieces are issued in a Group
	Form, Limit string // each may be empty
}

// loop is one rank's state.
type loop struct {
	plan
	style
	comm       *ccl.Comm
	sharedPage *sharedPage
	epoch      time.Time
	calls      uint64 // timed regions so far
	firstRoot  int    // of eachroot, in this timed region
	longWaits  int    // how often spinBarrier has had to yield
	arrivals   uint64 // the shared count once all ranks have entered the last spinBarrier
	trips      uint64 // round trips of pingPong so far
	stream     stream
	dst, src   []float32
	patterns   [][2 * period]float32 // each rank's input, then the sums of all, all but the last, and so on
}

func runLoop(styleJSON string, dir runDir) error {
	l := &loop{epoch: time.Now()}
	if err := json.Unmarshal([]byte(styleJSON), &l.style); err != nil {
		return fmt.Errorf("read the style %q: %w", styleJSON, err)
	}
	ctx := context.Background()
	comm, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	defer comm.Close()
	l.comm = comm
	if l.plan, err = dir.readPlan(comm.Rank(), comm.Size()); err != nil {
		return err
	}
	if err := l.prepare(dir); err != nil {
		return err
	}
	if l.Limit == streamLimit {
		if l.stream, err = openStream(ctx, comm); err != nil {
			return err
		}
	}
	runtime.GC() // otherwise the collection that the buffers triggered would overlap the first step
	if err := comm.Barrier(ctx); err != nil {
		return err
	}

	r := record{Version: version(), Batches: make([][]float64, len(l.steps)), Distances: make([][]float64, len(l.steps))}
	for i, s := range l.steps {
		timed, err := l.call(ctx, s)
		if err != nil {
			return err
		}
		r.Batches[i] = make([]float64, l.batches)
		for batch := range l.batches {
			if r.Batches[i][batch], err = l.runBatch(s, timed); err != nil {
				return err
			}
			r.Distances[i] = append(r.Distances[i], l.distance())
			if l.Limit != "" {
				r.Trips = append(r.Trips, l.roundTrip())
			}
		}
	}
	r.Clock = l.clockCost()
	r.CPUs = topo.Affinity()
	return dir.writeRecord(comm.Rank(), r)
}

// prepare maps the shared page and makes the buffers, which last until the process exits.
func (l *loop) prepare(dir runDir) error {
	file, err := os.OpenFile(dir.sharedPagePath(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, sharedPageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("map %s: %w", file.Name(), err)
	}
	l.sharedPage = (*sharedPage)(unsafe.Pointer(&page[0]))

	ranks := l.comm.Size()
	l.patterns = make([][2 * period]float32, 2*ranks)
	for from := range ranks {
		for i := range 2 * period {
			l.patterns[from][i] = float32((i%period + 1) * (from + 1))
			l.patterns[2*ranks-1-from][i] = float32((i%period + 1) * (from + 1) * (from + 2) / 2)
		}
	}
	switch l.Form {
	case float16Form:
		narrowPatterns[ccl.Float16](l.patterns[:ranks+1])
	case bfloat16Form:
		narrowPatterns[ccl.BFloat16](l.patterns[:ranks+1])
	}
	l.src, err = l.buffer()
	if err == nil {
		l.dst, err = l.buffer()
	}
	return err
}

func (l *loop) buffer() (buf []float32, err error) {
	longest := 0
	for _, s := range l.steps {
		longest = max(longest, s.dstOffset+s.dst, s.srcOffset+s.src)
	}
	count := longest + pageSize/elementSize
	if l.Memory == allocMemory {
		if buf, err = ccl.Alloc[float32](l.comm, count); err != nil {
			return nil, err
		}
	} else {
		buf = make([]float32, count)
	}
	return buf[-uintptr(unsafe.Pointer(&buf[0]))%pageSize/elementSize:], nil
}

func (l *loop) buffers(s step) (dst, src []float32) {
	src = l.src[s.srcOffset:][:s.src]
	if s.inPlace || l.Form == inPlaceForm {
		return src, src
	}
	return l.dst[s.dstOffset:][:s.dst], src
}

func (l *loop) call(ctx context.Context, s step) (call, error) {
	dst, src := l.buffers(s)
	switch {
	case l.Pieces > 0:
		return allReducePieces(ctx, l.comm, dst, src, l.Pieces, l.Grouped), nil
	case l.Form == float16Form:
		return narrowCall[ccl.Float16](ctx, l.comm, dst, src), nil
	case l.Form == bfloat16Form:
		return narrowCall[ccl.BFloat16](ctx, l.comm, dst, src), nil
	case l.Limit == copyLimit:
		return copyCall(s.size, dst, src), nil
	case l.Limit == streamLimit:
		return l.streamCall(dst, src), nil
	}
	return newCall(ctx, l.comm, s, dst, src, &l.firstRoot)
}

// runBatch returns the mean nanoseconds of a batch's calls.
func (l *loop) runBatch(s step, timed call) (float64, error) {
	rank := l.comm.Rank()
	dst, src := l.buffers(s)
	deadline := time.Since(l.epoch) + l.batch
	var total time.Duration
	for calls := 1; ; calls++ {
		l.calls++
		shift := int(l.calls % period)
		l.firstRoot = shift % l.comm.Size()
		fill(src, l.patterns[rank][shift:][:period])

		l.spinBarrier()
		start := time.Since(l.epoch)
		var err error
		for i := 0; i < s.repeats && err == nil; i++ {
			err = timed()
		}
		end := time.Since(l.epoch)
		if err != nil {
			return 0, err
		}
		total += end - start
		if rank == 0 && end >= deadline {
			l.sharedPage.lastCall.Store(l.calls)
		}
		l.spinBarrier()
		last := l.sharedPage.lastCall.Load() == l.calls

		if !l.hasResult(dst, s, shift) {
			return 0, fmt.Errorf("rank %d: wrong result in %s of %d bytes", rank, s.collective, s.size)
		}
		if last {
			return float64(total) / float64(calls*s.repeats*s.calls), nil
		}
	}
}

// hasResult reports whether buf starts with the expected parts, given that the inputs were rotated by shift.
func (l *loop) hasResult(buf []float32, s step, shift int) bool {
	for _, p := range s.parts {
		if p.from == fromFirstRoot {
			p.from = l.firstRoot
		}
		want := l.patterns[p.from][(shift+p.start)%period:][:period]
		if s.growth != 1 {
			var grown [period]float32
			for i, value := range want {
				grown[i] = value * float32(s.growth)
			}
			want = grown[:]
		}
		if !repeats(buf[:p.count], want) {
			return false
		}
		buf = buf[p.count:]
	}
	return true
}

// spinBarrier returns once every rank has called it as often as this one.
func (l *loop) spinBarrier() {
	l.arrivals += uint64(l.comm.Size())
	l.sharedPage.arrivals.Add(1)
	spins := 0
	for ; l.sharedPage.arrivals.Load() < l.arrivals; spins++ {
		if l.oversubscribed || spins >= spinsBeforeYield {
			yield()
		}
	}
	if spins > spinsBeforeYield {
		l.longWaits++
	}
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// distance returns the nanoseconds that a spin barrier takes, which tell how far
// apart the ranks' cores are just now. Ranks that share cores have none.
func (l *loop) distance() float64 {
	if l.oversubscribed {
		return 0
	}
	l.longWaits = 0
	var totals [5]time.Duration
	for batch := range totals {
		start := time.Since(l.epoch)
		for range barrierRepeats {
			l.spinBarrier()
		}
		totals[batch] = time.Since(l.epoch) - start
	}
	if l.longWaits > barrierRepeats {
		return 0
	}
	return float64(slices.Min(totals[:])) / barrierRepeats
}

// clockCost returns the nanoseconds that an empty timed region takes: the least
// mean of several batches, since only interruptions make one differ.
func (l *loop) clockCost() float64 {
	var totals [5]time.Duration
	for batch := range totals {
		for range clockReads {
			start := time.Since(l.epoch)
			totals[batch] += time.Since(l.epoch) - start
		}
	}
	return float64(slices.Min(totals[:])) / clockReads
}

func fill(buf, pattern []float32) {
	for len(buf) > 0 {
		buf = buf[copy(buf, pattern):]
	}
}

// repeats reports whether buf holds the bits of pattern over and over.
func repeats(buf, pattern []float32) bool {
	for part := range slices.Chunk(buf, len(pattern)) {
		if !bytes.Equal(asBytes(part), asBytes(pattern[:len(part)])) {
			return false
		}
	}
	return true
}

func asBytes(buf []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(buf))), len(buf)*elementSize)
}

func version() string {
	text := "goccl"
	if info, ok := debug.ReadBuildInfo(); ok {
		text += " " + info.Main.Version
	}
	return text + ", " + runtime.Version()
}
