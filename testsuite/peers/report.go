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
	Group       int                `json:"group,omitzero"` // all-reduces in each time
	Forms       bool               `json:"forms,omitzero"`
	Limit       string             `json:"limit,omitzero"` // its name
	Memory      string             `json:"memory"`
	Network     network            `json:"network,omitzero"`
	CPU         string             `json:"cpu"`
	Binding     [][]int            `json:"binding"` // each rank's CPUs
	Libraries   []libraryReport    `json:"libraries"`
	Collectives []collectiveReport `json:"collectives"`
}

type collectiveReport struct {
	Name   string  `json:"name"`
	Tables []table `json:"tables"` // every collective has the same placements, nearest first
}

// table compares the batches of one placement.
type table struct {
	Distance      float64  `json:"distance_us"`
	RoundTrip     float64  `json:"line_round_trip_us,omitzero"`
	Results       []result `json:"results"`
	Complete      bool     `json:"complete"` // it has every size
	GeometricMean float64  `json:"ratio_geometric_mean,omitzero"`
}

type libraryReport struct {
	Name    string  `json:"name"`
	Version string  `json:"version"`
	Clock   float64 `json:"clock_us"` // the part of each time that reading the clock takes
}

type result struct {
	Size  int                `json:"size_bytes"`
	Times map[string]float64 `json:"time_us"`        // by library
	Rival string             `json:"rival,omitzero"` // the fastest library after the first
	Ratio float64            `json:"ratio,omitzero"` // the rival's time over the first library's
	Limit float64            `json:"limit_us,omitzero"`
	// LinkShare is the time that the bare payload would take on a link, over the first library's.
	LinkShare float64            `json:"link_share,omitzero"`
	Simulated map[string]float64 `json:"simulated_us,omitzero"` // by algorithm
}

// newReport sums up libraries, the first of which is goccl. limit may be nil.
func newReport(opts options, binding [][]int, libraries []*library, limit *library) *report {
	r := &report{
		Ranks:   opts.ranks,
		Rounds:  opts.rounds,
		Group:   opts.group,
		Forms:   opts.forms,
		Memory:  opts.memory,
		Network: opts.network,
		CPU:     cpuModel(),
		Binding: binding,
	}
	for _, lib := range libraries {
		version := strings.Join(strings.Fields(lib.version), " ")
		r.Libraries = append(r.Libraries, libraryReport{lib.name, version, median(lib.clock) / 1e3})
	}
	all := placements(libraries)
	for i, c := range opts.collectives {
		tables := make([]table, len(all))
		for j, p := range all {
			tables[j] = newTable(p, i*len(opts.sizes), opts.sizes, libraries)
			for k := range tables[j].Results {
				res := &tables[j].Results[k]
				res.LinkShare = opts.linkTime(c.name, res.Size) / res.Times[libraries[0].name]
				if limit != nil {
					r.Limit, tables[j].RoundTrip = limit.name, p.microseconds(limit.trips)
					res.Limit = p.microseconds(limit.batches[i*len(opts.sizes)+slices.Index(opts.sizes, res.Size)])
				}
			}
		}
		r.Collectives = append(r.Collectives, collectiveReport{c.name, tables})
	}
	return r
}

// newTable compares the steps from first on, one for each size. It leaves out a
// size at which some library has too few batches in p.
func newTable(p placement, first int, sizes []int, libraries []*library) table {
	t := table{Distance: p.distance / 1e3}
	goccl, peers := libraries[0], libraries[1:]
	logs := 0.0
	for i, size := range sizes {
		res := result{Size: size, Times: map[string]float64{}}
		for _, lib := range libraries {
			if time := p.microseconds(lib.batches[first+i]); time > 0 {
				res.Times[lib.name] = time
			}
		}
		if len(res.Times) < len(libraries) {
			continue
		}
		for _, peer := range peers {
			if res.Rival == "" || res.Times[peer.name] < res.Times[res.Rival] {
				res.Rival, res.Ratio = peer.name, res.Times[peer.name]/res.Times[goccl.name]
			}
		}
		t.Results = append(t.Results, res)
		logs += math.Log(res.Ratio)
	}
	if len(peers) > 0 && len(t.Results) == len(sizes) {
		t.GeometricMean = math.Exp(logs / float64(len(sizes)))
	}
	t.Complete = len(t.Results) == len(sizes)
	return t
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *report) writeJSON(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}
