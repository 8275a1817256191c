package trace

import (
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// NameRanks writes "rank 2" or "ranks 0-3,6". The ranks may repeat, in any order.
func NameRanks(ranks []int) string {
	ranks = slices.Compact(slices.Sorted(slices.Values(ranks)))
	if len(ranks) == 1 {
		return "rank " + words.Ranges(ranks)
	}
	return "ranks " + words.Ranges(ranks)
}

// parseRanks reads "0-3,6". It returns nil for anything else.
func parseRanks(text string) (ranks []int) {
	for run := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(run), "-")
		if !isRange {
			to = from
		}
		low, errLow := strconv.Atoi(from)
		high, errHigh := strconv.Atoi(to)
		if errLow != nil || errHigh != nil || high < low || high >= maxRanks || len(ranks) > maxRanks {
			return nil
		}
		for rank := low; rank <= high; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
