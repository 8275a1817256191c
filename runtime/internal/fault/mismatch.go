package fault

import (
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
)

// A RankValue is one rank's value of something that all ranks must agree on.
// Text is worded to follow the rank's name, as in "passed 8 × int32".
type RankValue struct {
	Rank int
	Text string
}

// MismatchReport returns nil if all values are the same. Otherwise it returns an
// error that lists each value with its ranks. The error blames the ranks that do
// not have the most common value, or all ranks if there is a tie for that.
func MismatchReport(values []RankValue) *Error {
	groups := groupByValue(values)
	if len(groups) < 2 {
		return nil
	}
	slices.SortStableFunc(groups, func(a, b valueGroup) int { return len(a.ranks) - len(b.ranks) })
	largest := len(groups) - 1
	tie := len(groups[largest].ranks) == len(groups[largest-1].ranks)
	var parts []string
	var blamed []int
	for i, group := range groups {
		parts = append(parts, FormatRanks(group.ranks)+" "+group.text)
		if i < largest || tie {
			blamed = append(blamed, group.ranks...)
		}
	}
	return New(errcode.Mismatch, "%s", strings.Join(parts, ", ")).Blaming(blamed...)
}

// valueGroup is the ranks that have one value, in ascending order.
type valueGroup struct {
	text  string
	ranks []int
}

// groupByValue returns the groups in the order of their lowest ranks.
func groupByValue(values []RankValue) []valueGroup {
	byRank := func(a, b RankValue) int { return a.Rank - b.Rank }
	var groups []valueGroup
	for _, v := range slices.SortedStableFunc(slices.Values(values), byRank) {
		i := slices.IndexFunc(groups, func(g valueGroup) bool { return g.text == v.Text })
		if i < 0 {
			i = len(groups)
			groups = append(groups, valueGroup{text: v.Text})
		}
		groups[i].ranks = append(groups[i].ranks, v.Rank)
	}
	return groups
}
