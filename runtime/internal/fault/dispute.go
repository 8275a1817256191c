package fault

import (
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
)

// A RankValue is what one rank says about something that all must agree on, worded
// to follow the rank's name: "passed 8 × int32".
type RankValue struct {
	Rank int
	Text string
}

// MismatchReport returns nil if all claims are the same. Otherwise it shows each one
// and blames the ranks outside the largest camp, or all ranks on a tie.
func MismatchReport(claims []RankValue) *Error {
	type camp struct {
		text  string
		ranks []int
	}
	var camps []camp
	for _, c := range slices.SortedStableFunc(slices.Values(claims), func(a, b RankValue) int { return a.Rank - b.Rank }) {
		i := slices.IndexFunc(camps, func(k camp) bool { return k.text == c.Text })
		if i < 0 {
			i, camps = len(camps), append(camps, camp{text: c.Text})
		}
		camps[i].ranks = append(camps[i].ranks, c.Rank)
	}
	if len(camps) < 2 {
		return nil
	}
	slices.SortStableFunc(camps, func(a, b camp) int { return len(a.ranks) - len(b.ranks) })
	last := len(camps) - 1
	tie := len(camps[last].ranks) == len(camps[last-1].ranks)
	var parts []string
	var blamed []int
	for i, k := range camps {
		parts = append(parts, FormatRanks(k.ranks)+" "+k.text)
		if i < last || tie {
			blamed = append(blamed, k.ranks...)
		}
	}
	return New(errcode.Mismatch, "%s", strings.Join(parts, ", ")).Blaming(blamed...)
}
