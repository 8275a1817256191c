package tune

import (
	"fmt"
	"math"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// sizeRange is a choice and the size from which it holds.
type sizeRange[T any] struct {
	from   int64
	choice T
}

// sizeTable gives a choice for every size. Its ranges are in ascending order, and the first starts at 0.
type sizeTable[T any] []sizeRange[T]

// index returns the position of the range that contains a size.
func (t sizeTable[T]) index(bytes int64) int {
	i := 0
	for i+1 < len(t) && bytes >= t[i+1].from {
		i++
	}
	return i
}

func (t sizeTable[T]) at(bytes int64) T { return t[t.index(bytes)].choice }

// then returns a table that follows t below a size, and rest from there on.
func (t sizeTable[T]) then(from int64, rest sizeTable[T]) sizeTable[T] {
	i := rest.index(from)
	return slices.Concat(t, sizeTable[T]{{from, rest[i].choice}}, rest[i+1:])
}

// measuredEntry returns the entry of a user's table for this collective and placement, and the size below
// which it holds. That size is 0 if there is no entry, or if it names something that is not allowed.
func measuredEntry[T fmt.Stringer](t param.Table, c tuning.Collective, s *Settings, allowed []T) (entry sizeTable[T], below int64) {
	for _, r := range t[param.Case{Collective: c, Ranks: s.Placement.Ranks, Hosts: s.Placement.Hosts}] {
		if r.Name == "" { // The table says "auto" from here on.
			return entry, r.From
		}
		i := slices.IndexFunc(allowed, func(choice T) bool { return choice.String() == r.Name })
		if i < 0 {
			return nil, 0
		}
		entry = append(entry, sizeRange[T]{r.From, allowed[i]})
		below = math.MaxInt64
	}
	return entry, below
}
