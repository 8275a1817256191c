package bootstrap

import (
	"slices"
	"testing"
)

func TestShareOfCores(t *testing.T) {
	cores := func(from, to int) (list []int) {
		for core := from; core < to; core++ {
			list = append(list, core)
		}
		return list
	}
	for name, c := range map[string]struct {
		ranks []Capabilities
		want  []int
	}{
		"unbound":        {slices.Repeat([]Capabilities{{Cores: cores(0, 30)}}, 3), []int{10, 10, 10}},
		"bound":          {[]Capabilities{{Cores: cores(0, 8)}, {Cores: cores(8, 10)}}, []int{8, 2}},
		"overlapping":    {[]Capabilities{{Cores: cores(0, 8)}, {Cores: cores(5, 9)}}, []int{6, 2}},
		"oversubscribed": {slices.Repeat([]Capabilities{{Cores: cores(0, 2)}}, 3), []int{0, 0, 0}},
		"quota":          {[]Capabilities{{Cores: cores(0, 8), CPULimit: 5}, {Cores: cores(8, 16), CPULimit: 5}}, []int{2, 2}},
	} {
		users := newCoreUsers()
		for i := range c.ranks {
			users.add(i, &c.ranks[i])
		}
		for i := range c.ranks {
			if got := users.shareOf(&c.ranks[i]); got != c.want[i] {
				t.Errorf("%s: rank %d gets %d cores, want %d", name, i, got, c.want[i])
			}
		}
	}
}

func TestHomeCoresAreEvenlySpread(t *testing.T) {
	left, right := Capabilities{Cores: []int{0, 2}}, Capabilities{Cores: []int{5, 6, 7}}
	ranks := []Capabilities{left, right, left, right, left, right, left, right}
	users := newCoreUsers()
	for rank := range ranks {
		users.add(rank, &ranks[rank])
	}
	for rank, want := range []int{0, 5, 0, 5, 2, 6, 2, 7} {
		if got, among := users.homeOf(rank, &ranks[rank]); got != want || among != 4 {
			t.Errorf("rank %d is at home on core %d among %d ranks, want %d among 4", rank, got, among, want)
		}
	}
}
