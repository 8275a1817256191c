package doctorcmd

import (
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// report is what the command prints. Without an init it has no hosts.
type report struct {
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []finding `json:"findings"`
	Hosts    []host    `json:"hosts,omitempty"`
	Paths    []path    `json:"paths,omitempty"`

	hostOf map[int]int // by rank; where fills it in, once all hosts are known
}

// finish orders and counts the findings.
func (r *report) finish() {
	r.Findings = merge(r.Findings)
	for _, f := range r.Findings {
		switch f.Level {
		case levelError:
			r.Errors++
		case levelWarning:
			r.Warnings++
		}
	}
}

// where describes a set of ranks. It gives only the names of their hosts if the set includes all ranks of those
// hosts.
func (r *report) where(ranks []int) string {
	if r.hostOf == nil {
		r.hostOf = map[int]int{}
		for number, h := range r.Hosts {
			for _, rank := range h.Ranks {
				r.hostOf[rank] = number
			}
		}
	}
	ranks = slices.Sorted(slices.Values(ranks))
	among := map[int]int{}
	for _, rank := range ranks {
		among[r.hostOf[rank]]++
	}
	numbers := "rank " + words.Ranges(ranks)
	if len(ranks) > 1 {
		numbers = "ranks " + joinFirst(strings.Split(words.Ranges(ranks), ","), ",")
	}
	if len(r.Hosts) < 2 {
		return numbers
	}
	var names []string
	whole := true
	for _, h := range slices.Sorted(maps.Keys(among)) {
		names = append(names, r.Hosts[h].Name)
		whole = whole && among[h] == len(r.Hosts[h].Ranks)
	}
	if whole {
		return joinFirst(names, ", ")
	}
	return numbers + " of " + joinFirst(names, ", ")
}
