package shm

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
)

func testPool(t *testing.T, size, limit int) *pool {
	t.Helper()
	p, err := newPool(PoolSize{Step: int64(size), InitialSteps: 1, Max: int64(limit)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.close)
	return p
}

func TestPoolGrowsToItsLimitAndShrinks(t *testing.T) {
	layout, err := NewLayout(2, 32<<10)
	if err != nil {
		t.Fatal(err)
	}
	p := testPool(t, 2*layout.Size(), 3*layout.Size())
	var taken [3]Segment
	for i := range taken {
		if taken[i], err = p.take(&layout); err != nil {
			t.Fatal(err)
		}
		taken[i].setDetached(1)
	}
	if _, err := p.take(&layout); err == nil || !strings.Contains(err.Error(), "GOCCL_BUFFSIZE_MAX") {
		t.Errorf("a fourth segment: got %v", err)
	}
	if p.put(taken[2]) != taken[2].id || p.put(taken[0]) != 0 || len(p.arenas) != 1 {
		t.Error("only the block that was added should be freed")
	}
	if again, err := p.take(&layout); err != nil || again != taken[0] || again.isDetached(1) || !taken[1].isDetached(1) {
		t.Errorf("got %+v (%v), want the first segment, cleared", again, err)
	}
}

// The zeros of prepare count only until something else has been there.
func TestPreparedSegmentIsClear(t *testing.T) {
	small, _ := NewLayout(2, 32<<10)
	large, _ := NewLayout(4, 256<<10)
	for _, prepared := range []*Layout{&small, &large} {
		p := testPool(t, large.Size(), 0)
		for round := range 4 {
			if round%2 == 1 {
				if _, err := p.prepare(prepared); err != nil {
					t.Fatal(err)
				}
			}
			s, err := p.take(&large)
			if err != nil {
				t.Fatal(err)
			}
			flags := unsafe.Slice((*byte)(s.at(0)), large.flagsSize())
			for i := range flags {
				if flags[i]++; flags[i] != 1 {
					t.Fatalf("round %d: byte %d is not clear", round, i)
				}
			}
			p.put(s)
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
		s, err := testPool(t, l.Size(), 0).take(&l)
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
					claim(in.bulk, l.bulk)
					claim(in.pingPong.lines, l.linesStride())
					claim(in.pingPong.chunk, l.Capacity(c, transport.Mode{Protocol: tuning.Simple, PingPong: true}))
				}
			}
		}
	}
}
