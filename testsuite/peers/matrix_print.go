//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

func (m *matrix) writeTable(w io.Writer) error {
	var out bytes.Buffer
	for _, section := range m.Sections {
		section.write(&out)
	}
	m.writeRows(&out)
	for _, section := range m.Sections {
		section.writeOverlap(&out)
	}
	_, err := out.WriteTo(w)
	return err
}

// write writes a line for each case but the overlap.
func (s matrixSection) write(out *bytes.Buffer) {
	fmt.Fprintln(out, "##", s.Title)
	s.report.writeHeader(out)
	var builds []string
	columns := newColumns(out)
	fmt.Fprint(columns, "case\tsize\tapart (us)\t")
	for _, lib := range s.report.Libraries {
		fmt.Fprintf(columns, "%s (us)\t", lib.Name)
		if strings.HasPrefix(lib.Name, currentBuild) {
			builds = append(builds, lib.Name)
		}
	}
	fmt.Fprint(columns, "limit (us)\t")
	for _, build := range builds {
		fmt.Fprintf(columns, "MPI/%s\t", build)
		if s.report.Baseline != "" {
			fmt.Fprintf(columns, "baseline/%s\t", build)
		}
	}
	for _, c := range s.Cases {
		if c.Collective == "overlap" {
			continue
		}
		distance := "-"
		if c.Mixed {
			distance = "mixed"
		} else if c.Distance > 0 {
			distance = fmt.Sprintf("%.3f", c.Distance)
		}
		fmt.Fprintf(columns, "\n%s\t%s\t%s\t", c.Collective, formatSize(c.Size), distance)
		for _, lib := range s.report.Libraries {
			fmt.Fprintf(columns, "%.3f\t", c.Times[lib.Name])
		}
		fmt.Fprintf(columns, "%.3f\t", c.Limit)
		for _, build := range builds {
			fmt.Fprint(columns, formatRatio(c.ratio(build)), "\t")
			if s.report.Baseline != "" {
				fmt.Fprint(columns, formatRatio(c.baselineRatio(build)), "\t")
			}
		}
	}
	fmt.Fprint(columns, "\n\n")
	columns.Flush()
}

func (s matrixSection) writeOverlap(out *bytes.Buffer) {
	for _, c := range s.Cases {
		if c.Collective != "overlap" {
			continue
		}
		fmt.Fprintf(out, "\n# a started all-reduce of %s, %d us of computing, and the wait\n", formatSize(c.Size), computeTime.Microseconds())
		columns := newColumns(out)
		for _, lib := range s.report.Libraries {
			fmt.Fprintf(columns, "%s\t%.3f us\t\n", lib.Name, c.Times[lib.Name])
		}
		columns.Flush()
	}
}

func (m *matrix) writeRows(out *bytes.Buffer) {
	fmt.Fprintf(out, "## the matrix, with --seed %d\n", m.Seed)
	fmt.Fprintln(out, "# a ratio is the fastest MPI's time over goccl's, so above 1 goccl is ahead; the limit is the mean that the hardware allows")
	hasBaseline := m.Sections[0].report.Baseline != ""
	width := 0
	for _, row := range m.Rows {
		width = max(width, len(row.Title))
	}
	columns := newColumns(out)
	fmt.Fprintf(columns, "%-*s\tgeometric mean\tbehind\tworst case\tits ratio\tlimit\t", width, "row")
	if hasBaseline {
		fmt.Fprint(columns, "baseline/goccl\t")
	}
	for _, row := range m.Rows {
		fmt.Fprintf(columns, "\n%-*s\t%s\t%d of %d\t", width, row.Title, formatRatio(row.Mean), row.Behind, row.Cases)
		fmt.Fprintf(columns, "%s\t%s\t%s\t", row.Worst, formatRatio(row.WorstRatio), formatRatio(row.Limit))
		if hasBaseline {
			fmt.Fprint(columns, formatRatio(row.BaselineRatio), "\t")
		}
	}
	fmt.Fprintln(columns)
	columns.Flush()
	for _, row := range m.Rows {
		if row.Mixed > 0 {
			fmt.Fprintf(out, "# %s: in %d of the cases, the libraries ran at different distances; raise --rounds\n", strings.TrimSpace(row.Title), row.Mixed)
		}
	}
}
