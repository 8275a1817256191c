package call

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// plainCall is the bytes that a call reads and writes, with one bit for each.
type plainCall struct {
	reads, writes uint64
	ordered       bool
}

func bitsOf(s Span) uint64 { return (1<<s.Len() - 1) << s.From }

func (c plainCall) racesAsWriterWith(other plainCall) bool {
	inTurn := c.ordered && other.ordered
	return !inTurn && c.writes&(other.reads|other.writes) != 0
}

// anyRace is the reference implementation, which compares every pair of calls byte by byte.
func anyRace(calls []plainCall) bool {
	for i := range calls {
		for k := range calls {
			if i != k && calls[i].racesAsWriterWith(calls[k]) {
				return true
			}
		}
	}
	return false
}

func drawSpan(t *rapid.T, bytes int) Span {
	from := rapid.IntRange(0, 55).Draw(t, "from")
	return Span{uintptr(from), uintptr(from + bytes)}
}

func TestOverlapFinderAgreesWithComparingEveryPair(t *testing.T) {
	var f OverlapFinder
	rapid.Check(t, func(t *rapid.T) {
		f.Reset()
		var calls []plainCall
		for i := range rapid.IntRange(0, 6).Draw(t, "calls") {
			bytes := rapid.IntRange(0, 8)
			read, written := drawSpan(t, bytes.Draw(t, "read")), drawSpan(t, bytes.Draw(t, "written"))
			ordered := rapid.Bool().Draw(t, "ordered")
			f.Add(i, read, written, ordered)
			calls = append(calls, plainCall{bitsOf(read), bitsOf(written), ordered})
		}
		writer, other, found := f.Find()
		if found != anyRace(calls) {
			t.Fatalf("found is %v", found)
		}
		if found && (writer == other || !calls[writer].racesAsWriterWith(calls[other])) {
			t.Fatalf("call %d does not race with call %d", writer, other)
		}
	})
}

// The batches are on both sides of the size below which checkOverlaps takes its fast path.
func TestBatchRefusesExactlyTheCallsThatRace(t *testing.T) {
	kinds := []tuning.Collective{tuning.Send, tuning.Recv, tuning.AllReduce, tuning.Reduce, tuning.Broadcast}
	rapid.Check(t, func(t *rapid.T) {
		var memory [64]byte
		var calls []plainCall
		b := Batch{Owner: &Owner{Size: 2}}
		for range rapid.IntRange(1, 8).Draw(t, "calls") {
			count := rapid.IntRange(0, 8).Draw(t, "count")
			a := Args{Collective: rapid.SampledFrom(kinds).Draw(t, "collective"), Type: dtype.U8, Root: rapid.IntRange(0, 1).Draw(t, "root")}
			dst, src := drawSpan(t, count), drawSpan(t, count)
			if !a.Collective.Reduces() {
				dst = src
			}
			a.Dst = Buffer{unsafe.Pointer(&memory[dst.From]), count}
			a.Src = Buffer{unsafe.Pointer(&memory[src.From]), count}

			plain := plainCall{bitsOf(src), bitsOf(dst), !a.IsPointToPoint()}
			atRoot := a.Root == b.Owner.Rank
			if a.Collective == tuning.Send || a.Collective == tuning.Broadcast && atRoot || a.Collective == tuning.Reduce && !atRoot {
				plain.writes = 0
			}
			calls = append(calls, plain)
			if a.IsPointToPoint() {
				b.PointToPoint = append(b.PointToPoint, a)
			} else {
				b.Collectives = append(b.Collectives, a)
			}
		}
		if err := b.checkOverlaps(); (err != nil) != anyRace(calls) {
			t.Fatalf("the check says %v, and whether calls race is %v", err, anyRace(calls))
		}
	})
}
