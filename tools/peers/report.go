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
	Collective    string          `json:"collective"`
	Ranks         int             `json:"ranks"`
	Rounds        int             `json:"rounds"`
	Memory        string          `json:"memory"`
	CPU           string          `json:"cpu"`
	Binding       [][]int         `json:"binding"` // each rank's CPUs
	Libraries     []libraryReport `json:"libraries"`
	Results       []result        `json:"results"`
	GeometricMean float64         `json:"ratio_geometric_mean,omitzero"`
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
	goccl, peers := libraries[0], libraries[1:]
	for i, size := range opts.sizes {
		res := result{Size: size, Times: map[string]float64{}}
		for _, lib := range libraries {
			res.Times[lib.name] = median(lib.batches[i]) / 1e3
		}
		for _, peer := range peers {
			if res.FastestMPI == "" || res.Times[peer.name] < res.Times[res.FastestMPI] {
				res.FastestMPI, res.Ratio = peer.name, res.Times[peer.name]/res.Times[goccl.name]
			}
		}
		r.Results = append(r.Results, res)
	}
	if len(peers) > 0 {
		logs := 0.0
		for _, res := range r.Results {
			logs += math.Log(res.Ratio)
		}
		r.GeometricMean = math.Exp(logs / float64(len(r.Results)))
	}
	return r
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
	compared := len(r.Libraries) > 1
	fmt.Fprintf(&out, "# %s, float32 sum; ranks: %d, rounds: %d, goccl's memory: %s\n", r.Collective, r.Ranks, r.Rounds, r.Memory)
	fmt.Fprintf(&out, "# %s; each rank's CPUs: %v\n", r.CPU, r.Binding)
	for _, lib := range r.Libraries {
		fmt.Fprintf(&out, "# %-9s %s (times include %.3f us of reading the clock)\n", lib.Name+":", lib.Version, lib.Clock)
	}

	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "size\t")
	for _, lib := range r.Libraries {
		fmt.Fprintf(table, "%s (us)\t", lib.Name)
	}
	if compared {
		fmt.Fprint(table, "fastest MPI\tratio\t")
	}
	for _, res := range r.Results {
		fmt.Fprintf(table, "\n%s\t", formatSize(res.Size))
		for _, lib := range r.Libraries {
			fmt.Fprintf(table, "%.3f\t", res.Times[lib.Name])
		}
		if compared {
			fmt.Fprintf(table, "%s\t%.2fx\t", res.FastestMPI, res.Ratio)
		}
	}
	fmt.Fprintln(table)
	table.Flush()
	if compared {
		fmt.Fprintf(&out, "# geometric mean of the ratios: %.2fx (above 1, goccl is ahead)\n", r.GeometricMean)
	}
	_, err := out.WriteTo(w)
	return err
}
