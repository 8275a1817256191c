package shm

import (
	"math/rand/v2"
	"slices"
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
	const bytes = 32 << 10
	p := testPool(t, 2*bytes, 3*bytes)
	var taken [3]allocation
	for i := range taken {
		var err error
		if taken[i], err = p.take(bytes); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := p.take(Line); err == nil || !strings.Contains(err.Error(), "GOCCL_BUFFSIZE_MAX") {
		t.Errorf("one line more: got %v", err)
	}
	p.put(taken[2])
	p.put(taken[0])
	if freed := p.trim(false); freed != nil {
		t.Error("a block is freed as soon as it is empty")
	}
	if freed := p.trim(false); !slices.Equal(freed, []uint64{taken[2].id}) || len(p.arenas) != 1 {
		t.Error("only the block that was added should be freed")
	}
	if again, err := p.take(bytes); err != nil || again != taken[0] {
		t.Errorf("got %+v (%v), want the first allocation", again, err)
	}
}

func TestAllocationsAreAlignedAndDoNotOverlap(t *testing.T) {
	p, draw := testPool(t, 256<<10, 64<<20), rand.New(rand.NewPCG(1, 2))
	var held []allocation
	for range 5000 {
		if len(held) > draw.IntN(100) {
			i := draw.IntN(len(held))
			p.put(held[i])
			held = slices.Delete(held, i, i+1)
			continue
		}
		bytes := Line * (1 + draw.IntN(8)) << draw.IntN(9)
		taken, err := p.take(bytes)
		overlaps := func(a allocation) bool {
			return a.Region == taken.Region && a.Offset < taken.Offset+bytes && taken.Offset < a.Offset+a.bytes
		}
		if err != nil || taken.Offset%min(bytes&-bytes, pageSize) != 0 || taken.Offset+bytes > taken.Size() || slices.ContainsFunc(held, overlaps) {
			t.Fatalf("%d bytes lie at %d (%v)", bytes, taken.Offset, err)
		}
		held = append(held, taken)
	}
	for _, taken := range held {
		p.put(taken)
	}
	if p.trim(true); len(p.arenas) != 1 || !p.arenas[0].isEmpty() {
		t.Errorf("%d blocks are left, and the first has the gaps %v", len(p.arenas), p.arenas[0].free)
	}
}

func TestPartsOfASegmentDoNotOverlap(t *testing.T) {
	for _, limit := range []int64{20 << 10, 100 << 10, 4 << 20, 16 << 20} {
		const ranks, owner = 4, 1
		l, err := NewLayout(ranks, limit)
		if err != nil {
			t.Fatal(err)
		}
		s := Segment{Region: testPool(t, l.Size(), 0).first()}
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
		for _, receiver := range []int{0, 2, 3} {
			for c := range transport.Channels {
				claim(unsafe.Pointer(l.directory(s, c, owner, receiver)), directorySize)
				var q queue
				for p := range parts {
					if l.partSize(c, p) > 0 {
						q.place(&l, p, Segment{s.Region, l.partAt(c, p, owner, receiver)})
					}
				}
				claim(unsafe.Pointer(q.released), 8)
				for _, slot := range q.slots {
					claim(unsafe.Pointer(slot.header), headerSize+l.small)
					claim(slot.lines, l.linesStride())
				}
				chunks := l.depth * l.Capacity(c, transport.Mode{Protocol: tuning.Simple})
				claim(q.ring, chunks+l.spareRing)
				if c == transport.PointToPoint {
					claim(q.cells, l.depth*l.cell)
				}
				if c == transport.Collectives && receiver == 0 {
					claim(q.multicast, l.multicast)
				}
				if c == transport.Collectives {
					claim(q.pingPong.lines, l.linesStride())
					claim(q.pingPong.chunk, l.Capacity(c, transport.Mode{Protocol: tuning.Simple, PingPong: true}))
				}
			}
		}
	}
}
