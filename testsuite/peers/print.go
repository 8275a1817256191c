//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

func (r *report) writeTable(w io.Writer) error {
	var out bytes.Buffer
	r.writeHeader(&out)
	for _, c := range r.Collectives {
		for _, t := range c.Tables {
			t.write(&out, c.Name, r)
		}
	}
	if len(r.Collectives) > 1 {
		for _, kind := range r.ratioKinds() {
			r.writeSummary(&out, kind)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// writeHeader says what was timed, and how.
func (r *report) writeHeader(out *bytes.Buffer) {
	fmt.Fprintf(out, "# float32, sum; ranks: %d, rounds: %d, goccl's memory: %s\n", r.Ranks, r.Rounds, r.Memory)
	fmt.Fprintf(out, "# %s; each rank's CPUs: %v\n", r.CPU, r.Binding)
	if r.Unbound {
		fmt.Fprintln(out, "# goccl's ranks are not bound")
	}
	if r.Network != (network{}) {
		fmt.Fprintf(out, "# %v\n", r.Network)
	}
	for _, lib := range r.Libraries {
		fmt.Fprintf(out, "# %-10s %s (times include %.3f us of reading the clock)\n", lib.Name+":", lib.Version, lib.Clock)
	}
	if r.Baseline != "" {
		fmt.Fprintf(out, "# the baseline is the revision %s\n", r.Baseline)
	}
	if r.BackToBack == 0 {
		fmt.Fprintln(out, "# each time is the mean of as many calls back to back as suit the size")
	} else if r.BackToBack > 1 {
		fmt.Fprintf(out, "# each time is the mean of %d calls back to back\n", r.BackToBack)
	}
	if r.Group > 0 {
		fmt.Fprintf(out, "# each time is that of %d all-reduces\n", r.Group)
	}
}

// ratioKinds returns those that the report shows.
func (r *report) ratioKinds() []ratioKind {
	var kinds []ratioKind
	for _, kind := range ratioKinds {
		hasKind := func(t table) bool { return len(t.Results) > 0 && kind.of(t.Results[0]) > 0 }
		if !r.Forms && slices.ContainsFunc(r.Collectives, func(c collectiveReport) bool { return slices.ContainsFunc(c.Tables, hasKind) }) {
			kind.ahead = cmp.Or(kind.ahead, r.Libraries[0].Name)
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func newColumns(out io.Writer) *tabwriter.Writer {
	return tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
}

func (t table) write(out *bytes.Buffer, collective string, r *report) {
	libraries := r.Libraries
	fmt.Fprintf(out, "\n# %s", collective)
	if t.Mixed {
		fmt.Fprint(out, ", at any distance")
	} else if t.Distance > 0 {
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
	} else {
		for _, kind := range r.ratioKinds() {
			fmt.Fprintf(out, "# geometric mean of the %ss: %s (above 1, %s is ahead)\n", kind.name, formatRatio(*kind.mean(&t)), kind.ahead)
		}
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
	libraries, kinds, rivals := r.Libraries, r.ratioKinds(), 0
	for _, lib := range libraries[1:] {
		if isRival(lib.Name) && !r.Forms {
			rivals++
		}
	}
	columns := newColumns(out)
	endRow := func(rival, share, limit string, ratio func(ratioKind) string) {
		if rivals > 1 {
			fmt.Fprint(columns, rival, "\t")
		}
		for _, kind := range kinds {
			fmt.Fprint(columns, ratio(kind), "\t")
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
	endRow("fastest rival", "of the link", "limit: "+r.Limit+" (us)", func(kind ratioKind) string { return kind.name })
	for _, res := range t.Results {
		fmt.Fprintf(columns, "%s\t", formatSize(res.Size))
		for _, lib := range libraries {
			fmt.Fprintf(columns, "%.3f\t", res.Times[lib.Name])
		}
		limit := "-"
		if res.Limit > 0 {
			limit = fmt.Sprintf("%.3f", res.Limit)
		}
		endRow(res.Rival, fmt.Sprintf("%.1f%%", 100*res.LinkShare), limit, func(kind ratioKind) string { return formatRatio(kind.of(res)) })
	}
	columns.Flush()
}

// writeSummary writes a row for each collective and a column for each placement.
func (r *report) writeSummary(out *bytes.Buffer, kind ratioKind) {
	fmt.Fprintf(out, "\n# geometric means of the %ss (above 1, %s is ahead; - lacks a size)\n", kind.name, kind.ahead)
	columns := newColumns(out)
	fmt.Fprint(columns, "collective\t")
	for _, t := range r.Collectives[0].Tables {
		switch {
		case t.Mixed:
			fmt.Fprint(columns, "any distance\t")
		case t.Distance > 0:
			fmt.Fprintf(columns, "%.3f us apart\t", t.Distance)
		default:
			fmt.Fprint(columns, "shared cores\t")
		}
	}
	for _, c := range r.Collectives {
		fmt.Fprintf(columns, "\n%s\t", c.Name)
		for _, t := range c.Tables {
			mean := "-"
			if t.Complete {
				mean = formatRatio(*kind.mean(&t))
			}
			fmt.Fprint(columns, mean, "\t")
		}
	}
	fmt.Fprintln(columns)
	columns.Flush()
}

// formatRatio writes a dash for a ratio that the run lacks.
func formatRatio(ratio float64) string {
	if ratio == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", ratio)
}
