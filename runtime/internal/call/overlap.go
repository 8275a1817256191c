package call

import (
	"cmp"
	"slices"
)

// OverlapFinder finds two calls of a group that would race, because one writes memory that
// the other reads or writes. The zero value is empty. A reused one does not allocate.
type OverlapFinder struct {
	accesses []access
}

// access is memory that one call reads or writes. Those of one call never race.
type access struct {
	Span
	accessKind
	call int
}

type accessKind struct{ writes, ordered bool }

var accessKinds = [...]accessKind{{false, false}, {false, true}, {true, false}, {true, true}}

func (k accessKind) racesWith(other accessKind) bool {
	inTurn := k.ordered && other.ordered
	return (k.writes || other.writes) && !inTurn
}

// Reset forgets all calls.
func (f *OverlapFinder) Reset() { f.accesses = f.accesses[:0] }

// Add takes what a call reads and writes, under a number of the user's choice.
// Ordered calls run one after another, so they race only with calls that are not ordered.
func (f *OverlapFinder) Add(call int, read, written Span, ordered bool) {
	add := func(s Span, writes bool) {
		if s.From < s.To {
			f.accesses = append(f.accesses, access{s, accessKind{writes, ordered}, call})
		}
	}
	add(written, true)
	if !read.Overlaps(written) {
		add(read, false)
		return
	}
	// Where a call works in place, the bytes that it both reads and writes count as written.
	add(Span{read.From, written.From}, false)
	add(Span{written.To, read.To}, false)
}

// Find returns the numbers of two calls that race, of which the first writes.
func (f *OverlapFinder) Find() (writer, other int, found bool) {
	slices.SortFunc(f.accesses, func(a, b access) int { return cmp.Compare(a.From, b.From) })
	// An access overlaps an earlier one of some kind if it overlaps the one that ends last.
	var endsLast [len(accessKinds)]access
	for _, a := range f.accesses {
		for i, kind := range accessKinds {
			earlier := endsLast[i]
			if earlier.To > a.From && kind.racesWith(a.accessKind) {
				if earlier.writes {
					return earlier.call, a.call, true
				}
				return a.call, earlier.call, true
			}
			if kind == a.accessKind && a.To > earlier.To {
				endsLast[i] = a
			}
		}
	}
	return 0, 0, false
}
