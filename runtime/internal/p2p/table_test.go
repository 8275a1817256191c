package p2p

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type tableValue struct{ entry entry[tableValue] }

// The reference is a search of a slice.
func TestTableFindsTheOldestMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	exact := func() key { return key{random.Int32N(6), random.Int32N(40)} }
	wild := func() key { return exact().widen([]int{0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 2, 3}[random.IntN(13)]) }
	for name, c := range map[string]struct {
		table          table[tableValue]
		stored, sought func() key
	}{
		"receives": {newReceiveTable[tableValue](), wild, exact},
		"messages": {newMessageTable[tableValue](), exact, wild},
	} {
		var reference []*tableValue
		for step := range 100_000 {
			// The table grows and shrinks in turn, down to nothing.
			if grows := step/1000%2 == 0; random.IntN(4) > 0 == grows {
				v := new(tableValue)
				c.table.add(&v.entry, v, c.stored())
				reference = append(reference, v)
				continue
			}
			k := c.sought()
			got := c.table.find(k)
			i := slices.IndexFunc(reference, func(v *tableValue) bool { return v.entry.key.matches(k) })
			if i < 0 && got != nil || i >= 0 && got != reference[i] {
				t.Fatalf("%s, step %d: %v found %v, not number %d", name, step, k, got, i)
			}
			if i < 0 && len(reference) > 0 {
				i = random.IntN(len(reference))
			}
			if i >= 0 {
				c.table.remove(&reference[i].entry)
				reference = slices.Delete(reference, i, i+1)
			}
		}
		if c.table.indexed == 0 || !slices.Equal(slices.Collect(c.table.all), reference) {
			t.Errorf("%s: %d entries were indexed, or the wrong ones are left", name, c.table.indexed)
		}
	}
}
