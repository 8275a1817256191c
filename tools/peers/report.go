//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// report is the outcome of a comparison. Ratios are absent without an MPI.
type report struct {
	Collective string          `json:"collective"`
	Ranks      int             `json:"ranks"`
	Rounds     int             `json:"rounds"`
	Memory     string          `json:"memory"`
	CPU        string          `json:"cpu"`
	Binding    [][]int         `json:"binding"` // each rank's CPUs
	Libraries  []libraryReport `json:"libraries"`
	Tables     []table         `json:"tables"`
}

// table compares the batches of one placement.
type table struct {
	Distance      float64  `json:"distance_us"`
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
	Size       int                `json:"size_bytes"`
	Times      map[string]float64 `json:"time_us"` // by library
	FastestMPI string             `json:"fastest_mpi,omitzero"`
	Ratio      float64            `json:"ratio,omitzero"` // the fastest MPI's time over goccl's
}

// newReport sums up libraries, the first of which is goccl.
func newReport(opts options, binding [][]int, libraries []*library) *report {
	r := &report{
		Collective: "allreduce",
		Ranks:      opts.ranks,
		Rounds:     opts.rounds,
		Memory:     opts.memory,
		CPU:        cpuModel(),
		Binding:    binding,
	}
	for _, lib := range libraries {
		version := strings.Join(strings.Fields(lib.version), " ")
		r.Libraries = append(r.Libraries, libraryReport{lib.name, version, median(lib.clock) / 1e3})
	}
	for _, p := range placements(libraries) {
		r.Tables = append(r.Tables, newTable(p, opts.sizes, libraries))
	}
	return r
}

// newTable leaves out a size at which some library has too few batches in p.
func newTable(p placement, sizes []int, libraries []*library) table {
	t := table{Distance: p.distance / 1e3}
	goccl, peers := libraries[0], libraries[1:]
	logs := 0.0
	for i, size := range sizes {
		res := result{Size: size, Times: map[string]float64{}}
		for _, lib := range libraries {
			if times := p.times(lib.batches[i]); len(times) >= leastBatches {
				res.Times[lib.name] = median(times) / 1e3
			}
		}
		if len(res.Times) < len(libraries) {
			continue
		}
		for _, peer := range peers {
			if res.FastestMPI == "" || res.Times[peer.name] < res.Times[res.FastestMPI] {
				res.FastestMPI, res.Ratio = peer.name, res.Times[peer.name]/res.Times[goccl.name]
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

func (r *report) writeTable(w io.Writer) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "# %s, float32 sum; ranks: %d, rounds: %d, goccl's memory: %s\n", r.Collective, r.Ranks, r.Rounds, r.Memory)
	fmt.Fprintf(&out, "# %s; each rank's CPUs: %v\n", r.CPU, r.Binding)
	for _, lib := range r.Libraries {
		fmt.Fprintf(&out, "# %-9s %s (times include %.3f us of reading the clock)\n", lib.Name+":", lib.Version, lib.Clock)
	}

	for _, t := range r.Tables {
		t.write(&out, r.Libraries)
	}
	_, err := out.WriteTo(w)
	return err
}

func (t table) write(out *bytes.Buffer, libraries []libraryReport) {
	compared := len(libraries) > 1
	if t.Distance > 0 {
		fmt.Fprintf(out, "\n# while the cores were %.3f us apart\n", t.Distance)
	}
	columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprint(columns, "size\t")
	for _, lib := range libraries {
		fmt.Fprintf(columns, "%s (us)\t", lib.Name)
	}
	if compared {
		fmt.Fprint(columns, "fastest MPI\tratio\t")
	}
	for _, res := range t.Results {
		fmt.Fprintf(columns, "\n%s\t", formatSize(res.Size))
		for _, lib := range libraries {
			fmt.Fprintf(columns, "%.3f\t", res.Times[lib.Name])
		}
		if compared {
			fmt.Fprintf(columns, "%s\t%.2fx\t", res.FastestMPI, res.Ratio)
		}
	}
	fmt.Fprintln(columns)
	columns.Flush()
	if !t.Complete {
		fmt.Fprintln(out, "# some sizes had too few batches at this distance; raise --rounds")
	} else if compared {
		fmt.Fprintf(out, "# geometric mean of the ratios: %.2fx (above 1, goccl is ahead)\n", t.GeometricMean)
	}
}
