package words

import "testing"

func TestRanges(t *testing.T) {
	for want, numbers := range map[string][]int{
		"":          nil,
		"3":         {3},
		"0-1,4-6,9": {0, 1, 4, 5, 6, 9},
		"0,2,4-5":   {0, 2, 4, 5},
		"1-7:2,20":  {1, 3, 5, 7, 20},
	} {
		if got := Ranges(numbers); got != want {
			t.Errorf("%v: got %q, want %q", numbers, got, want)
		}
	}
}
