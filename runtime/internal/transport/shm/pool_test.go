package shm

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
)

func newPool(t *testing.T, size, limit int) *Pool {
	t.Helper()
	p, err := NewPool(1, int64(size), int64(limit))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func TestPoolGrowsToItsLimitAndShrinks(t *testing.T) {
	layout, err := NewLayout(2, 32<<10)
	if err != nil {
		t.Fatal(err)
	}
	p := newPool(t, 2*layout.Size(), 3*layout.Size())
	var taken [3]Segment
	for i := range taken {
		if taken[i], err = p.Take(&layout); err != nil {
			t.Fatal(err)
		}
		taken[i].Leave(1)
	}
	if _, err := p.Take(&layout); err == nil || !strings.Contains(err.Error(), "GOCCL_BUFFSIZE_MAX") {
		t.Errorf("a fourth segment: got %v", err)
	}
	if p.Return(taken[2]) != taken[2].ID || p.Return(taken[0]) != 0 || len(p.arenas) != 1 {
		t.Error("only the block that was added should be freed")
	}
	if again, err := p.Take(&layout); err != nil || again != taken[0] || again.Left(1) || !taken[1].Left(1) {
		t.Errorf("got %+v (%v), want the first segment, cleared", again, err)
	}
}

// Groom's zeros count only until something else has been there.
func TestGroomedSegmentIsClear(t *testing.T) {
	small, _ := NewLayout(2, 32<<10)
	large, _ := NewLayout(4, 256<<10)
	for _, groomed := range []*Layout{&small, &large} {
		p := newPool(t, large.Size(), 0)
		for round := range 4 {
			if round%2 == 1 {
				if _, err := p.Groom(groomed); err != nil {
					t.Fatal(err)
				}
			}
			s, err := p.Take(&large)
			if err != nil {
				t.Fatal(err)
			}
			flags := unsafe.Slice((*byte)(s.at(0)), large.flagsSize())
			for i := range flags {
				if flags[i]++; flags[i] != 1 {
					t.Fatalf("round %d: byte %d is not clear", round, i)
				}
			}
			p.Return(s)
		}
	}
}

func TestPartsOfASegmentDoNotOverlap(t *testing.T) {
	for _, limit := range []int64{20 << 10, 100 << 10, 4 << 20, 16 << 20} {
		const ranks, owner = 4, 1
		l, err := NewLayout(ranks, limit)
		if err != nil {
			t.Fatal(err)
		}
		s, err := newPool(t, l.Size(), 0).Take(&l)
		if err != nil {
			t.Fatal(err)
		}
		used := make([]bool, l.Size())
		claim := func(p unsafe.Pointer, bytes int) {
			for i := range bytes {
				at := int(uintptr(p)-uintptr(s.at(0))) + i
				if used[at] {
					t.Fatalf("limit %d: byte %d has two uses", limit, at)
				}
				used[at] = true
			}
		}
		claim(s.at(0), statusSize+4*ranks)
		for _, sender := range []int{0, 2, 3} {
			for c := range transport.Channels {
				in := l.inbox(s, c, owner, sender)
				claim(unsafe.Pointer(in.released), 4)
				for _, slot := range in.slots {
					claim(unsafe.Pointer(slot.header), headerSize+l.small)
					claim(slot.lines, l.linesStride())
					claim(slot.chunk, l.Capacity(c, transport.Mode{Protocol: tuning.Simple}))
				}
				if c == transport.Collectives {
					claim(in.ring, l.ring)
					claim(in.swap.lines, l.linesStride())
					claim(in.swap.chunk, l.Capacity(c, transport.Mode{Protocol: tuning.Simple, PingPong: true}))
				}
			}
		}
	}
}
