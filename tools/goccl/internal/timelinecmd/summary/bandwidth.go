package summary

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

// Bandwidth summarizes the calls that have the same name and number of ranks, and whose sizes round up to the
// same power of two.
type Bandwidth struct {
	Collective string  `json:"collective"`
	Ranks      int     `json:"ranks"`
	MinBytes   int64   `json:"min_bytes"`
	MaxBytes   int64   `json:"max_bytes"`
	Calls      int64   `json:"calls"`
	Method     string  `json:"method"` // the commonest algorithm and protocol
	Time       float64 `json:"median_us"`
	Total      float64 `json:"total_us"`
	Rate       float64 `json:"algbw_gb_per_s"` // the median
}

type class struct {
	name         string
	ranks, power int
}

type sample struct {
	*trace.Kind
	bytes, count int64
	time         float64
}

func (s sample) rate() float64 {
	if s.time < 1e-3 {
		return 0
	}
	return float64(s.bytes) / s.time / 1e3
}

type bandwidths map[class][]sample

func (b bandwidths) addSample(ranks int, s sample) {
	c := class{s.Name, ranks, -1}
	if s.bytes > 0 {
		c.power = bits.Len64(uint64(s.bytes - 1))
	}
	b[c] = append(b[c], s)
}

// add times a collective from the last arrival to the last return, so a straggler does not count.
func (b bandwidths) add(m match) {
	first := m.events[0]
	s := sample{Kind: first.Kind, count: m.count}
	start := first.Start
	end := first.End()
	least := first.meanTime()
	most := first.meanTime()
	for _, p := range m.events {
		s.bytes = max(s.bytes, p.Bytes)
		start = max(start, p.Start)
		end = max(end, p.End())
		least = min(least, p.meanTime())
		most = max(most, p.meanTime())
	}
	switch {
	case !m.merged():
		s.time = end - start
	case isOneWay(first.Name):
		s.time = most
	default:
		s.time = least
	}
	b.addSample(cmp.Or(first.Comm.Size, len(m.events)), s)
}

// addTransfers adds the sends and receives. Each is timed by itself, including any wait for its peer.
func (b bandwidths) addTransfers(run *trace.Run) {
	for _, lane := range run.Lanes {
		for _, c := range lane.Calls {
			if c.Transfer && c.State == "" {
				b.addSample(2, sample{c.Kind, c.Bytes, c.Count, (c.Background + c.Inside()) / float64(c.Count)})
			}
		}
	}
}

func (b bandwidths) rows() []Bandwidth {
	rows := []Bandwidth{}
	for c, samples := range b {
		row := Bandwidth{Collective: c.name, Ranks: c.ranks, MinBytes: samples[0].bytes}
		methods := map[string]int64{}
		for _, s := range samples {
			row.MinBytes = min(row.MinBytes, s.bytes)
			row.MaxBytes = max(row.MaxBytes, s.bytes)
			row.Calls += s.count
			row.Total += s.time * float64(s.count)
			methods[strings.Trim(s.Algorithm+"/"+s.Protocol, "/")] += s.count
		}
		row.Method = slices.MaxFunc(slices.Sorted(maps.Keys(methods)), func(a, b string) int { return cmp.Compare(methods[a], methods[b]) })
		row.Time = median(samples, row.Calls, func(s sample) float64 { return s.time })
		row.Rate = median(samples, row.Calls, sample.rate)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b Bandwidth) int {
		return cmp.Or(cmp.Compare(a.Collective, b.Collective), b.Ranks-a.Ranks, cmp.Compare(a.MinBytes, b.MinBytes))
	})
	return rows
}

// median is the middle call's value, or the mean of the middle two.
func median(samples []sample, calls int64, value func(sample) float64) float64 {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(value(a), value(b)) })
	nth := func(n int64) float64 {
		for _, s := range samples {
			n -= s.count
			if n < 0 {
				return value(s)
			}
		}
		return 0
	}
	return (nth((calls-1)/2) + nth(calls/2)) / 2
}
