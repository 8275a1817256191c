package timelinecmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/summary"
	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// maxRows bounds the length of each list, except the recovery log and the table of bandwidths.
const maxRows = 16

// printJSON also escapes the control characters that JSON allows bare.
func printJSON(out io.Writer, s *summary.Summary) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	var b strings.Builder
	for _, r := range string(data) + "\n" {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	_, err = io.WriteString(out, b.String())
	return err
}

// printer writes all text output, so that every label from a trace passes through words.Printable.
type printer struct{ table *tabwriter.Writer }

func newPrinter(out io.Writer) printer { return printer{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (p printer) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = words.Printable(cell)
	}
	_, _ = io.WriteString(p.table, strings.Join(cells, "\t")+"\n")
}

func (p printer) heading(text string) {
	p.row()
	p.row(text)
}

// list prints nothing if it has no items.
func list[T any](p printer, heading string, items []T, cells func(T) []string) {
	if len(items) == 0 {
		return
	}
	p.heading(heading)
	for _, item := range items[:min(len(items), maxRows)] {
		p.row(append([]string{""}, cells(item)...)...)
	}
	if more := len(items) - maxRows; more > 0 {
		p.row(fmt.Sprintf("  and %d more, which --json lists", more))
	}
}

func alone(text string) []string { return []string{text} }

func printOmissions(out io.Writer, s *summary.Summary) error {
	p := newPrinter(out)
	p.omissions(s)
	return p.table.Flush()
}

func (p printer) omissions(s *summary.Summary) {
	list(p, "Notes", s.Notes, alone)
	list(p, "Left out (choose with --job)", s.Omitted(), alone)
}

func printText(out io.Writer, s *summary.Summary) error {
	p := newPrinter(out)
	p.row(cmp.Or(s.Jobs[0].Name, "unnamed") + ": " + s.Extent())
	c := s.Communication
	p.heading(fmt.Sprintf("Communication takes %s of the run: %s within hosts, %s between hosts.",
		units.Percent(c.Total), units.Percent(c.Within), units.Percent(c.Between)))
	if c.High {
		p.row(s.Advice())
	}
	list(p, "Stragglers", s.Stragglers, func(r *summary.Rank) []string { return alone(r.Blame()) })
	if len(s.Stragglers) == 0 {
		p.heading(s.NoStraggler())
	}
	p.ranks(s.Ranks)
	p.bandwidth(s.Bandwidth)
	list(p, "Calls that did not complete", s.Incomplete, func(in summary.Incomplete) []string { return []string{units.Moment(in.At), in.String()} })
	list(p, "Warnings", s.Warnings, func(w *summary.Warning) []string { return []string{units.Moment(w.At), w.String()} })
	p.recoveries(s.Recoveries)
	list(p, "Jobs shown together (choose one with --job)", s.Included(), alone)
	p.omissions(s)
	return p.table.Flush()
}

func (p printer) ranks(ranks []*summary.Rank) {
	heading := "Ranks"
	if len(ranks) > maxRows {
		heading = fmt.Sprintf("Ranks: the %d latest of %d, which --json lists", maxRows, len(ranks))
		ranks = slices.Clone(ranks)
		slices.SortStableFunc(ranks, func(a, b *summary.Rank) int { return cmp.Compare(b.Late, a.Late) })
		ranks = ranks[:maxRows]
	}
	p.heading(heading)
	p.row("", "RANK", "HOST", "CALLS", "SHARE", "BETWEEN", "WAITING", "MOVING", "LATE", "SHM", "TCP", "NET")
	for _, r := range ranks {
		p.row("", strings.TrimPrefix(r.Label, "rank "), r.Host, fmt.Sprint(r.Calls),
			units.Percent(r.Communication.Total), units.Percent(r.Communication.Between),
			units.Time(r.Wait), units.Time(r.Moving), units.Time(r.Late), units.Bytes(r.Shm), units.Bytes(r.TCP), units.Bytes(r.Net))
	}
}

func (p printer) bandwidth(rows []summary.Bandwidth) {
	if len(rows) == 0 {
		return
	}
	p.heading("Bandwidth by size")
	p.row("", "CALL", "RANKS", "SIZE", "METHOD", "CALLS", "TOTAL", "MEDIAN", "GB/s")
	for _, b := range rows {
		p.row("", b.Collective, fmt.Sprint(b.Ranks), b.Size(), cmp.Or(b.Method, "-"), fmt.Sprint(b.Calls),
			units.Time(b.Total), units.Time(b.Time), units.Figures(b.Rate))
	}
}

func (p printer) recoveries(all []*summary.Recovery) {
	if len(all) == 0 {
		p.heading("No recoveries.")
		return
	}
	p.heading("Recovery log")
	for _, r := range all {
		p.row("", r.Time.Format("2006-01-02T15:04:05.000Z07:00"), units.Moment(r.At), r.String())
		if len(r.Phases) > 0 {
			p.row("", "", "", r.Steps())
		}
		if r.Cause != "" {
			p.row("", "", "", "cause: "+r.Cause)
		}
	}
}
