package collective

import (
	"context"
	"errors"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

const (
	// tile is a whole number of pages and does not divide 2^31, so an offset that wraps round gives a wrong result.
	tile = 31 << 16
	// huge is an even number of tiles. At least the last lies beyond 2^31.
	huge = (1<<31/tile + 3) / 2 * 2 * tile
)

// tiled returns size bytes that take little memory: one tile is mapped over and
// over, except for this many tiles at each end, which have memory of their own.
func tiled(t *testing.T, size, ends int) []byte {
	t.Helper()
	buf, mapErr := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	fd, fdErr := unix.MemfdCreate("tile", unix.MFD_CLOEXEC)
	if err := errors.Join(mapErr, fdErr, unix.Ftruncate(fd, tile)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, unix.Munmap(buf), unix.Close(fd)) })
	for at := ends * tile; at < size-ends*tile; at += tile {
		if _, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&buf[at]), tile, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE); err != nil {
			t.Fatal(err)
		}
	}
	return buf
}

func TestMoreThanTwoToThe31Elements(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves many gigabytes")
	}
	const ends, shift = 2, 1021
	pattern := tiled(t, huge+tile, 0)
	copy(pattern, anyBits[byte](1, tile)[0])
	srcs, dsts := [][]byte{pattern[:huge], pattern[shift:][:huge]}, [][]byte{tiled(t, huge, ends), tiled(t, huge, ends)}
	sums := make([]byte, ends*tile)
	for i := range sums {
		sums[i] = srcs[0][i] + srcs[1][i]
	}
	calls := func(ctx context.Context, c *ccl.Comm) error {
		dst, src, peer := dsts[c.Rank()], srcs[c.Rank()], 1-c.Rank()
		endsAre := func(name string, first, last []byte) error {
			head, tail := dst[:ends*tile], dst[huge-ends*tile:]
			defer clear(head)
			defer clear(tail)
			return errors.Join(oracle.Same(name+": head", head, first[:len(head)]), oracle.Same(name+": tail", tail, last[:len(tail)]))
		}
		return errors.Join(
			ccl.AllReduce(ctx, c, dst, src, ccl.Sum), endsAre("all-reduce", sums, sums),
			ccl.AllGather(ctx, c, dst, src[:huge/2]), endsAre("all-gather", srcs[0], srcs[1]),
			c.Group(ctx, func(g *ccl.Comm) error { return errors.Join(ccl.Send(ctx, g, src, peer), ccl.Recv(ctx, g, dst, peer)) }),
			endsAre("send", srcs[peer], srcs[peer]))
	}
	for _, p := range ranks.Protocols() {
		t.Run(p.String(), func(t *testing.T) { ccltest.Run(t, 2, calls, ccl.WithParam("GOCCL_PROTO", p.String())) })
	}
}
