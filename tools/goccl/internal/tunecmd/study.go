package tunecmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/status"
	"github.com/goccl/goccl/tools/goccl/internal/sizeflag"
)

// The sizes between which the best choice may change.
const (
	minSize                  = 8
	lastProtocol             = 16 << 10
	firstDirect, lastDirect  = 4 << 10, 4 << 20
	lastAlgorithm            = 32 << 20 // of a whole buffer
	firstStream              = 256 << 10
	alwaysSize, neverSize    = "1KiB", "1024GiB"
	copiedName, cachedName   = "copied", "cached"
	directName, streamedName = "direct", "streamed"
)

// A study is one question: which of some choices is fastest at each size.
type study struct {
	key        string // of the parameter that holds the answer
	subject    string
	collective tuning.Collective
	sizes      []int
	choices    []choice
	// threshold says that there are two choices, of which the second holds from some size on.
	threshold bool
	// shared says that calls on memory from Alloc count as much as those on slices.
	shared bool
	// inUse names what the present settings chose for a call.
	inUse func(v *config.Values, size int, call status.Call) string
	// value returns the parameter's text with new size ranges.
	value func(v *config.Values, ranges []param.Rung) string
}

// choice is forced by setting one parameter.
type choice struct{ name, key, value string }

// studies returns them in an order that lets each build on those before it.
func (t *tuner) studies(v *config.Values) (all []study) {
	sharesMemory := t.hosts < t.comm.Size() && !config.Get(v, param.SHMDisable)
	for _, c := range t.collectives {
		largest := int(t.maxBytes) / blocksIn(c, t.comm.Size())
		if sharesMemory {
			s := t.tableStudy(param.ProtoTable, "protocols", c, min(largest, lastProtocol), false, func(c status.Call) string { return c.Protocol })
			s.choices = forced(v, param.Proto, c, tuning.Protocols())
			all = append(all, s)
		}
		s := t.tableStudy(param.AlgoTable, "algorithms", c, largest, t.maxBytes >= lastAlgorithm, func(c status.Call) string { return c.Algorithm })
		s.choices = forced(v, param.Algo, c, c.Algorithms())
		all = append(all, s)
	}
	if slices.Contains(t.collectives, tuning.AllReduce) {
		all = append(all, thresholdStudy(param.StreamFrom, "stores", cachedName, streamedName, doublings(firstStream, int(t.maxBytes))))
		if sharesMemory && t.hosts == 1 {
			s := thresholdStudy(param.DirectFrom, "shared buffers", copiedName, directName, doublings(firstDirect, min(int(t.maxBytes), lastDirect)))
			s.shared = true
			all = append(all, s)
		}
	}
	return slices.DeleteFunc(all, func(s study) bool { return len(s.sizes) == 0 || len(s.choices) < 2 })
}

func doublings(first, last int) (sizes []int) {
	for size := first; size <= last; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}

// forced returns a choice for each member that the user's own selection allows.
func forced[T fmt.Stringer](v *config.Values, key param.Key[param.Selection], c tuning.Collective, members []T) (choices []choice) {
	allowed := config.Get(v, key)[c]
	restricts := slices.ContainsFunc(members, func(m T) bool { return slices.Contains(allowed, m.String()) })
	for _, m := range members {
		if !restricts || slices.Contains(allowed, m.String()) {
			choices = append(choices, choice{m.String(), string(key), fmt.Sprintf("%v:%v", c, m)})
		}
	}
	return choices
}

// tableStudy measures an entry of a table. Unless final is set, the sizes above those measured keep their choices.
func (t *tuner) tableStudy(key param.Key[param.Table], subject string, c tuning.Collective, largest int, final bool, name func(status.Call) string) study {
	sizes := doublings(minSize, largest)
	return study{
		key: string(key), subject: subject, collective: c, sizes: sizes,
		inUse: func(_ *config.Values, _ int, call status.Call) string { return name(call) },
		value: func(v *config.Values, ranges []param.Rung) string {
			table := param.Table{}
			maps.Copy(table, config.Get(v, key))
			own := param.Case{Collective: c, Ranks: t.comm.Size(), Hosts: t.hosts}
			if !final {
				ranges = splice(ranges, int64(sizes[len(sizes)-1])*3/2, table[own])
			}
			table[own] = ranges
			var entries []string
			for c, ranges := range table {
				entries = append(entries, fmt.Sprintf("%v/%d/%d:%s", c.Collective, c.Ranks, c.Hosts, formatRanges(ranges)))
			}
			return strings.Join(entries, ";")
		},
	}
}

func thresholdStudy(key param.Key[int64], subject, below, above string, sizes []int) study {
	return study{
		key: string(key), subject: subject, collective: tuning.AllReduce, sizes: sizes, threshold: true,
		choices: []choice{{below, string(key), neverSize}, {above, string(key), alwaysSize}},
		inUse: func(v *config.Values, size int, _ status.Call) string {
			if int64(size) < config.Get(v, key) {
				return below
			}
			return above
		},
		value: func(_ *config.Values, ranges []param.Rung) string {
			switch {
			case len(ranges) > 1:
				return strconv.FormatInt(ranges[1].From, 10)
			case ranges[0].Name == above:
				return strconv.Itoa(sizes[0])
			}
			return strconv.Itoa(2 * sizes[len(sizes)-1])
		},
	}
}

func formatRanges(ranges []param.Rung) string {
	text := ranges[0].Name
	for _, r := range ranges[1:] {
		text += fmt.Sprintf(",%v=%s", sizeflag.Bytes(r.From), cmp.Or(r.Name, "auto"))
	}
	return text
}
