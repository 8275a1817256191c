package trace

import (
	"slices"
	"testing"
)

func TestParseRanks(t *testing.T) {
	for text, want := range map[string][]int{
		"2": {2}, "0-2,6": {0, 1, 2, 6}, "": nil, "3-1": nil, "-1": nil, "1,x": nil, "0-99999999999": nil,
	} {
		if got := parseRanks(text); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestNameRanks(t *testing.T) {
	for want, ranks := range map[string][]int{"rank 2": {2, 2}, "ranks 0-1,3": {3, 0, 1}} {
		if got := NameRanks(ranks); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
