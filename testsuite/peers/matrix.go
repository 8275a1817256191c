//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// matrix is the outcome of --matrix.
type matrix struct {
	Seed     seed            `json:"seed"`
	Sections []matrixSection `json:"sections"`
	Rows     []matrixRow     `json:"rows"`
}

// matrixSection has the cases of one run.
type matrixSection struct {
	Title  string       `json:"title"`
	Cases  []matrixCase `json:"cases"`
	report *report
}

// matrixCase is one collective at one size, compared within one placement.
type matrixCase struct {
	Collective string  `json:"collective"`
	Distance   float64 `json:"distance_us"`    // 0 if ranks share cores
	Mixed      bool    `json:"mixed,omitzero"` // the libraries ran at different distances, so batches of all count
	result
}

// matrixRow sums up one build's ratios. A ratio is absent without an MPI or a baseline.
type matrixRow struct {
	Title         string  `json:"title"`
	Cases         int     `json:"cases"`
	Mean          float64 `json:"ratio_geometric_mean,omitzero"`
	Behind        int     `json:"cases_behind"`
	Mixed         int     `json:"cases_mixed,omitzero"`
	Worst         string  `json:"worst_case,omitzero"`
	WorstRatio    float64 `json:"worst_ratio,omitzero"`
	Limit         float64 `json:"limit_ratio_geometric_mean,omitzero"` // the fastest MPI's time over the limit's
	BaselineRatio float64 `json:"baseline_ratio_geometric_mean,omitzero"`
}

// timeMatrix makes each run in the temporary folder dir, and tells progress what it is doing.
func timeMatrix(ctx context.Context, runs []matrixRun, dir string, progress io.Writer) (*matrix, error) {
	if len(runs) == 0 {
		return nil, errors.New("the rows of --matrix have none of --collectives")
	}
	m := &matrix{Seed: runs[0].seed}
	for _, run := range runs {
		fmt.Fprintf(progress, "%s, with --seed %d\n", run.title, m.Seed)
		r, err := compare(ctx, run.options, dir, progress)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", run.title, err)
		}
		m.add(run, r)
	}
	return m, nil
}

func (m *matrix) add(run matrixRun, r *report) {
	m.Sections = append(m.Sections, matrixSection{run.title, r.cases, r})
	for _, choice := range run.rows {
		cases := slices.DeleteFunc(slices.Clone(r.cases), func(c matrixCase) bool { return !slices.Contains(choice.collectives, c.Collective) })
		m.Rows = append(m.Rows, newMatrixRow(choice.title, currentBuild+choice.suffix, cases))
	}
}

// newMatrixCase compares a step in the fullest of all placements. limit may be nil.
func newMatrixCase(collective string, size, step int, all []placement, libraries []*library, limit *library) matrixCase {
	p := fullest(all, libraries, step)
	c := matrixCase{collective, p.distance / 1e3, p.mixed, newResult(p, step, size, libraries)}
	if limit == nil {
		return c
	}
	limitTime := func(batches []batch) float64 {
		if time := p.microseconds(batches); time > 0 {
			return time
		}
		return anyDistance.microseconds(batches)
	}
	latency := limitTime(limit.trips)
	if collective != "pingpong" {
		latency /= 2
	}
	c.Limit = max(limitTime(limit.batches[step]), latency)
	if collective == "overlap" {
		c.Limit = float64(computeTime.Microseconds())
	}
	return c
}

// ratio returns the fastest MPI's time over a build's.
func (c matrixCase) ratio(build string) float64 { return c.timeRatio(c.Rival, build) }

// baselineRatio returns the time of a build's baseline over its own.
func (c matrixCase) baselineRatio(build string) float64 {
	return c.timeRatio(baselineBuild+strings.TrimPrefix(build, currentBuild), build)
}

func newMatrixRow(title, build string, cases []matrixCase) matrixRow {
	row := matrixRow{
		Title:         title,
		Cases:         len(cases),
		Mean:          geometricMean(cases, func(c matrixCase) float64 { return c.ratio(build) }),
		Limit:         geometricMean(cases, func(c matrixCase) float64 { return c.Times[c.Rival] / c.Limit }),
		BaselineRatio: geometricMean(cases, func(c matrixCase) float64 { return c.baselineRatio(build) }),
	}
	if row.Mean == 0 {
		return row
	}
	for _, c := range cases {
		ratio := c.ratio(build)
		if ratio < 1 {
			row.Behind++
		}
		if c.Mixed {
			row.Mixed++
		}
		if row.Worst == "" || ratio < row.WorstRatio {
			row.Worst, row.WorstRatio = c.Collective+", "+formatSize(c.Size), ratio
		}
	}
	return row
}

// chart draws the first row, which is the blocking all-reduce, beside the MPIs.
func (m *matrix) chart() ([]byte, error) {
	section := m.Sections[0]
	t := table{Complete: true, GeometricMean: m.Rows[0].Mean}
	for _, c := range section.Cases {
		if c.Collective != "allreduce" {
			return nil, errors.New("no chart is drawn, since --collectives leaves out allreduce")
		}
		t.Results = append(t.Results, c.result)
	}
	r := *section.report
	r.Collectives = []collectiveReport{{"allreduce", []table{t}}}
	r.Libraries = slices.DeleteFunc(slices.Clone(r.Libraries), func(lib libraryReport) bool { return lib.Name != currentBuild && !isRival(lib.Name) })
	return r.chart()
}
