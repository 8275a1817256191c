//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/ccl"
)

// The limits, which the loop times in place of a collective.
const (
	copyLimit   = "copy"
	streamLimit = "bare TCP"
)

// limitStep returns the step in which each of so many workers does its share of what no library can avoid in c. For
// copyLimit, that is to read and write the ranks' buffers. For streamLimit, it is to receive what other ranks hold.
func limitStep(limit string, c collective, size, ranks, workers int) step {
	if c.name == "eachroot" {
		c = collectiveNamed("broadcast")
	}
	var touched, received int
	var s step
	for rank := range ranks {
		s = c.step(size, rank, ranks)
		touched += s.dst + s.src
		for _, p := range s.parts {
			if p.from != rank {
				received += p.count
			}
		}
	}
	count := touched / 2
	if limit == streamLimit {
		count = received
	}
	count = max(count/workers/s.calls, 1)
	s.dst, s.src, s.parts, s.calls = count, count, nil, 1
	s.dstCounts, s.srcCounts = make([]int, workers), make([]int, workers)
	return s
}

// copyCall copies src to dst, as goccl would in a call of size bytes.
func copyCall(size int, dst, src []float32) call {
	a := &kernels.Args{
		Dsts: []unsafe.Pointer{unsafe.Pointer(&dst[0])}, Srcs: []unsafe.Pointer{unsafe.Pointer(&src[0])},
		Count: len(src) * elementSize,
	}
	if int64(size) >= tuning.StreamFrom.Value() {
		a.Stream, a.Prefetch = 1, true
	}
	kernel := kernels.Copy(kernels.Best())
	return func() error {
		kernel.Run(a)
		return nil
	}
}

// roundTrip returns the nanoseconds in which a cache line goes from rank 0 to rank 1 and back.
func (l *loop) roundTrip() float64 {
	rank := uint64(l.comm.Rank())
	if l.oversubscribed || l.comm.Size() < 2 || rank > 1 {
		return 0
	}
	var totals [5]time.Duration
	for batch := range totals {
		start := time.Since(l.epoch)
		for range barrierRepeats {
			for l.sharedPage.pingPong.Load() != 2*l.trips+rank {
			}
			l.sharedPage.pingPong.Add(1)
			l.trips++
		}
		totals[batch] = time.Since(l.epoch) - start
	}
	return float64(slices.Min(totals[:])) / barrierRepeats
}

// stream is a loopback connection to the next rank and one from the previous. They last until the process exits.
type stream struct{ out, in int }

func openStream(ctx context.Context, c *ccl.Comm) (s stream, err error) {
	address := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}
	listener, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return s, err
	}
	defer unix.Close(listener)
	if err := errors.Join(unix.Bind(listener, address), unix.Listen(listener, 1)); err != nil {
		return s, err
	}
	bound, err := unix.Getsockname(listener)
	if err != nil {
		return s, err
	}
	ports := make([]int64, c.Size())
	if err := ccl.AllGather(ctx, c, ports, []int64{int64(bound.(*unix.SockaddrInet4).Port)}); err != nil {
		return s, err
	}
	address.Port = int(ports[(c.Rank()+1)%c.Size()])
	if s.out, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
		return s, err
	}
	if err := unix.Connect(s.out, address); err != nil {
		return s, err
	}
	if s.in, _, err = unix.Accept(listener); err != nil {
		return s, err
	}
	if c.Size() == 2 { // one connection both ways, so that data carries the acknowledgements
		s.out = []int{s.out, s.in}[c.Rank()]
		s.in = s.out
	}
	return s, errors.Join(unix.SetNonblock(s.in, true), unix.SetNonblock(s.out, true), unix.SetsockoptInt(s.out, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
}

// streamCall sends src and receives as much.
func (l *loop) streamCall(dst, src []float32) call {
	move := func(trap uintptr, socket int, rest []byte) ([]byte, error) {
		if len(rest) == 0 {
			return nil, nil
		}
		n, _, errno := unix.RawSyscall(trap, uintptr(socket), uintptr(unsafe.Pointer(&rest[0])), uintptr(min(len(rest), tuning.TCP.Chunk())))
		switch {
		case errno == unix.EAGAIN || errno == unix.EINTR:
			if l.oversubscribed {
				yield()
			}
			return rest, nil
		case errno != 0:
			return nil, errno
		case n == 0:
			return nil, io.ErrUnexpectedEOF
		}
		return rest[n:], nil
	}
	return func() (err error) {
		for out, in := asBytes(src), asBytes(dst); err == nil && len(out)+len(in) > 0; {
			if out, err = move(unix.SYS_WRITE, l.stream.out, out); err == nil {
				in, err = move(unix.SYS_READ, l.stream.in, in)
			}
		}
		return err
	}
}
