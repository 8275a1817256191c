//go:build linux

package main

import (
	"encoding/json"
	"io"
	"math"
	"slices"
	"strings"
)

// report is the outcome of a comparison. Ratios are absent without a rival.
type report struct {
	Ranks       int                `json:"ranks"`
	Rounds      int                `json:"rounds"`
	Group       int                `json:"group,omitzero"`    // all-reduces in each time
	BackToBack  int                `json:"back_to_back"`      // calls in each timed region, or 0 if they suit the size
	Baseline    string             `json:"baseline,omitzero"` // its git revision
	Forms       bool               `json:"forms,omitzero"`
	Limit       string             `json:"limit,omitzero"` // its name
	Memory      string             `json:"memory"`
	Network     network            `json:"network,omitzero"`
	CPU         string             `json:"cpu"`
	Binding     [][]int            `json:"binding"`          // each rank's CPUs
	Unbound     bool               `json:"unbound,omitzero"` // goccl's ranks may use all CPUs instead
	Libraries   []libraryReport    `json:"libraries"`
	Collectives []collectiveReport `json:"collectives"`

	cases []matrixCase // each step once, at the placement that has the most batches of it
}

type collectiveReport struct {
	Name   string  `json:"name"`
	Tables []table `json:"tables"` // every collective has the same placements, nearest first
}

// table compares the batches of one placement.
type table struct {
	Distance      float64  `json:"distance_us"`
	Mixed         bool     `json:"mixed,omitzero"` // it has the batches of all distances
	RoundTrip     float64  `json:"line_round_trip_us,omitzero"`
	Results       []result `json:"results"`
	Complete      bool     `json:"complete"` // it has every size
	GeometricMean float64  `json:"ratio_geometric_mean,omitzero"`
	CMean         float64  `json:"c_ratio_geometric_mean,omitzero"`
	BaselineMean  float64  `json:"baseline_ratio_geometric_mean,omitzero"`
}

type libraryReport struct {
	Name    string  `json:"name"`
	Version string  `json:"version"`
	Clock   float64 `json:"clock_us"` // the part of each time that reading the clock takes
}

type result struct {
	Size          int                `json:"size_bytes"`
	Times         map[string]float64 `json:"time_us"`                 // by library
	Rival         string             `json:"rival,omitzero"`          // the fastest library after the first that is not another build of it
	Ratio         float64            `json:"ratio,omitzero"`          // the rival's time over the first library's
	CRatio        float64            `json:"c_ratio,omitzero"`        // the rival's time over the C library's
	BaselineRatio float64            `json:"baseline_ratio,omitzero"` // the baseline's time over the first library's
	Limit         float64            `json:"limit_us,omitzero"`
	// LinkShare is the time that the bare payload would take on a link, over the first library's.
	LinkShare float64            `json:"link_share,omitzero"`
	Simulated map[string]float64 `json:"simulated_us,omitzero"` // by algorithm
}

// newReport sums up libraries, the first of which is goccl. limit may be nil.
func newReport(opts options, binding [][]int, libraries []*library, limit *library) *report {
	r := &report{
		Ranks:      opts.ranks,
		Rounds:     opts.rounds,
		Group:      opts.group,
		BackToBack: opts.backToBack,
		Baseline:   opts.baseline,
		Forms:      opts.forms,
		Memory:     opts.memory,
		Network:    opts.network,
		CPU:        cpuModel(),
		Binding:    binding,
		Unbound:    opts.unbound,
	}
	for _, lib := range libraries {
		version := strings.Join(strings.Fields(lib.version), " ")
		r.Libraries = append(r.Libraries, libraryReport{lib.name, version, median(lib.clock) / 1e3})
	}
	all := placements(libraries, opts.ranks)
	first := 0 // the collective's first step
	for _, c := range opts.collectives {
		sizes := c.sizes(opts.sizes)
		tables := make([]table, len(all))
		for j, p := range all {
			tables[j] = newTable(p, first, sizes, libraries)
			for k := range tables[j].Results {
				res := &tables[j].Results[k]
				res.LinkShare = opts.linkTime(c.name, res.Size) / res.Times[libraries[0].name]
				if limit != nil {
					r.Limit, tables[j].RoundTrip = limit.name, p.microseconds(limit.trips)
					res.Limit = p.microseconds(limit.batches[first+slices.Index(sizes, res.Size)])
				}
			}
		}
		for i, size := range sizes {
			r.cases = append(r.cases, newMatrixCase(c.name, size, first+i, all, libraries, limit))
		}
		r.Collectives = append(r.Collectives, collectiveReport{c.name, tables})
		first += len(sizes)
	}
	return r
}

// newTable compares the steps from first on, one for each size. It leaves out a
// size at which some library has too few batches in p.
func newTable(p placement, first int, sizes []int, libraries []*library) table {
	t := table{Distance: p.distance / 1e3, Mixed: p.mixed}
	for i, size := range sizes {
		if res := newResult(p, first+i, size, libraries); len(res.Times) == len(libraries) {
			t.Results = append(t.Results, res)
		}
	}
	t.Complete = len(t.Results) == len(sizes)
	if t.Complete {
		for _, kind := range ratioKinds {
			*kind.mean(&t) = geometricMean(t.Results, kind.of)
		}
	}
	return t
}

// newResult compares one step's batches in p. It has no time for a library with too few.
func newResult(p placement, step, size int, libraries []*library) result {
	res := result{Size: size, Times: map[string]float64{}}
	for _, lib := range libraries {
		if time := p.microseconds(lib.batches[step]); time > 0 {
			res.Times[lib.name] = time
		}
	}
	for _, lib := range libraries[1:] {
		if isRival(lib.name) && (res.Rival == "" || res.Times[lib.name] < res.Times[res.Rival]) {
			res.Rival = lib.name
		}
	}
	res.Ratio = res.timeRatio(res.Rival, libraries[0].name)
	res.CRatio = res.timeRatio(res.Rival, cBuild)
	res.BaselineRatio = res.timeRatio(baselineBuild, libraries[0].name)
	return res
}

// geometricMean is 0 if any ratio is.
func geometricMean[T any](all []T, ratio func(T) float64) float64 {
	logs := 0.0
	for _, one := range all {
		logs += math.Log(ratio(one))
	}
	return math.Exp(logs / float64(len(all)))
}

// timeRatio returns one library's time over another's, or 0 if either did not run.
func (res result) timeRatio(library, other string) float64 {
	if res.Times[other] == 0 {
		return 0
	}
	return res.Times[library] / res.Times[other]
}

// ratioKind is one of the ratios that a result may have. Each is 0 if the run lacks one of its two libraries.
type ratioKind struct {
	name  string
	ahead string // the library that is ahead if the ratio is above 1, or "" for the first
	of    func(result) float64
	mean  func(*table) *float64
}

var ratioKinds = []ratioKind{
	{"ratio", "", func(r result) float64 { return r.Ratio }, func(t *table) *float64 { return &t.GeometricMean }},
	{"C ratio", cBuild, func(r result) float64 { return r.CRatio }, func(t *table) *float64 { return &t.CMean }},
	{"baseline ratio", "", func(r result) float64 { return r.BaselineRatio }, func(t *table) *float64 { return &t.BaselineMean }},
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func writeJSON(w io.Writer, r any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}
