//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"text/tabwriter"
)

func (r *report) writeTable(w io.Writer) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "# float32, sum; ranks: %d, rounds: %d, goccl's memory: %s\n", r.Ranks, r.Rounds, r.Memory)
	fmt.Fprintf(&out, "# %s; each rank's CPUs: %v\n", r.CPU, r.Binding)
	if r.Network != (network{}) {
		fmt.Fprintf(&out, "# %v\n", r.Network)
	}
	for _, lib := range r.Libraries {
		fmt.Fprintf(&out, "# %-10s %s (times include %.3f us of reading the clock)\n", lib.Name+":", lib.Version, lib.Clock)
	}
	if r.Group > 0 {
		fmt.Fprintf(&out, "# each time is that of %d all-reduces\n", r.Group)
	}
	for _, c := range r.Collectives {
		for _, t := range c.Tables {
			t.write(&out, c.Name, r)
		}
	}
	if len(r.Libraries) > 1 && len(r.Collectives) > 1 {
		r.writeSummary(&out)
	}
	_, err := out.WriteTo(w)
	return err
}

func newColumns(out io.Writer) *tabwriter.Writer {
	return tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
}

func (t table) write(out *bytes.Buffer, collective string, r *report) {
	libraries := r.Libraries
	fmt.Fprintf(out, "\n# %s", collective)
	if t.Distance > 0 {
		fmt.Fprintf(out, ", while the cores were %.3f us apart", t.Distance)
	}
	if t.RoundTrip > 0 {
		fmt.Fprintf(out, "; a cache line's round trip took %.3f us", t.RoundTrip)
	}
	fmt.Fprintln(out)
	if len(t.Results) > 0 {
		t.writeRows(out, r)
	}
	if !t.Complete {
		fmt.Fprintln(out, "# some sizes had too few batches at this distance; raise --rounds")
	} else if len(libraries) > 1 && !r.Forms {
		fmt.Fprintf(out, "# geometric mean of the ratios: %s (above 1, %s is ahead)\n", formatRatio(t.GeometricMean), libraries[0].Name)
	}
	if len(t.Results) > 0 && t.Results[0].Simulated != nil {
		t.writeRatios(out, "simulated time over measured time", libraries[1:], func(res result, name string) float64 { return res.Simulated[name] / res.Times[name] })
	}
	if len(t.Results) > 0 && r.Forms {
		t.writeRatios(out, "each form's time over the usual one's", libraries[1:], func(res result, name string) float64 { return res.Times[name] / res.Times[libraries[0].Name] })
	}
}

func (t table) writeRatios(out *bytes.Buffer, title string, libraries []libraryReport, ratio func(res result, library string) float64) {
	fmt.Fprintln(out, "\n#", title)
	columns := newColumns(out)
	fmt.Fprint(columns, "size\t")
	for _, a := range libraries {
		fmt.Fprint(columns, a.Name, "\t")
	}
	for _, res := range t.Results {
		fmt.Fprint(columns, "\n", formatSize(res.Size), "\t")
		for _, a := range libraries {
			fmt.Fprint(columns, formatRatio(ratio(res, a.Name)), "\t")
		}
	}
	fmt.Fprintln(columns)
	columns.Flush()
}

func (t table) writeRows(out *bytes.Buffer, r *report) {
	libraries, rivals := r.Libraries, len(r.Libraries)-1
	if r.Forms {
		rivals = 0
	}
	columns := newColumns(out)
	endRow := func(rival, ratio, share, limit string) {
		if rivals > 1 {
			fmt.Fprint(columns, rival, "\t")
		}
		if rivals > 0 {
			fmt.Fprint(columns, ratio, "\t")
		}
		if t.Results[0].LinkShare > 0 {
			fmt.Fprint(columns, share, "\t")
		}
		if r.Limit != "" {
			fmt.Fprint(columns, limit, "\t")
		}
		fmt.Fprintln(columns)
	}
	fmt.Fprint(columns, "size\t")
	for _, lib := range libraries {
		fmt.Fprintf(columns, "%s (us)\t", lib.Name)
	}
	endRow("fastest rival", "ratio", "of the link", "limit: "+r.Limit+" (us)")
	for _, res := range t.Results {
		fmt.Fprintf(columns, "%s\t", formatSize(res.Size))
		for _, lib := range libraries {
			fmt.Fprintf(columns, "%.3f\t", res.Times[lib.Name])
		}
		limit := "-"
		if res.Limit > 0 {
			limit = fmt.Sprintf("%.3f", res.Limit)
		}
		endRow(res.Rival, formatRatio(res.Ratio), fmt.Sprintf("%.1f%%", 100*res.LinkShare), limit)
	}
	columns.Flush()
}

// writeSummary writes a row for each collective and a column for each placement.
func (r *report) writeSummary(out *bytes.Buffer) {
	fmt.Fprintln(out, "\n# geometric means of the ratios (above 1, goccl is ahead; - lacks a size)")
	columns := newColumns(out)
	fmt.Fprint(columns, "collective\t")
	for _, t := range r.Collectives[0].Tables {
		if t.Distance > 0 {
			fmt.Fprintf(columns, "%.3f us apart\t", t.Distance)
		} else {
			fmt.Fprint(columns, "shared cores\t")
		}
	}
	for _, c := range r.Collectives {
		fmt.Fprintf(columns, "\n%s\t", c.Name)
		for _, t := range c.Tables {
			mean := "-"
			if t.Complete {
				mean = formatRatio(t.GeometricMean)
			}
			fmt.Fprint(columns, mean, "\t")
		}
	}
	fmt.Fprintln(columns)
	columns.Flush()
}

func formatRatio(ratio float64) string { return fmt.Sprintf("%.2fx", ratio) }
