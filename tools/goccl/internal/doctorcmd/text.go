package doctorcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// maxRows is how many hosts the text shows, and how many findings of one check and level.
const maxRows = 16

// write prints a finished report. It wraps lines at width, unless that is 0.
func (r *report) write(w io.Writer, width int) error {
	var text strings.Builder
	if len(r.Hosts) > 1 {
		r.writeHosts(&text)
	}
	size := 0
	for _, h := range r.Hosts {
		size += len(h.Ranks)
	}
	line := func(l level, c check, said string) {
		const indent = 22
		lines := wrap(words.Printable(said), width-indent)
		fmt.Fprintf(&text, "%-8s %-12s %s\n", l, c, strings.Join(lines, "\n"+strings.Repeat(" ", indent)))
	}
	for rest := r.Findings; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].Level == first.Level && rest[n].Check == first.Check {
			n++
		}
		alike := rest[:n]
		rest = rest[n:]
		if first.Level == levelOK && first.Check == interfacesCheck && len(r.Hosts) > 1 {
			continue // the table has them
		}
		for i, f := range alike[:min(n, maxRows)] {
			if len(f.Ranks) > 0 && len(f.Ranks) < size {
				f.Text = r.where(f.Ranks) + ": " + f.Text
			}
			line(f.Level, f.Check, f.Text)
			if f.Fix != "" && (i+1 == min(n, maxRows) || alike[i+1].Fix != f.Fix) {
				line("", "", "fix: "+f.Fix)
			}
		}
		if n > maxRows {
			line(first.Level, first.Check, fmt.Sprintf("and %d more, which --json shows", n-maxRows))
		}
	}
	fmt.Fprintf(&text, "\n%s, %s\n", words.Counted(r.Errors, "error"), words.Counted(r.Warnings, "warning"))
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *report) writeHosts(text *strings.Builder) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tRANKS\tINTERFACE\tMTU\tROUND TRIP\tSENDS")
	for number, h := range r.Hosts[:min(len(r.Hosts), maxRows)] {
		var names, mtus []string
		for _, i := range h.Interfaces {
			names = append(names, i.Name)
			mtus = append(mtus, fmt.Sprint(i.MTU))
		}
		out := filter(r.Paths, func(p path) bool { return p.From == number })
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", words.Printable(h.Name), words.Ranges(h.Ranks), cmp.Or(words.Printable(joinFirst(names, ",")), "-"),
			cmp.Or(joinFirst(slices.Compact(mtus), ","), "-"), span(knownValues(out, roundTrip), units.Time), span(knownValues(out, bandwidth), units.BitRate))
	}
	_ = table.Flush() // a Builder does not fail
	if len(r.Hosts) > maxRows {
		fmt.Fprintf(text, "and %d more, which --json shows\n", len(r.Hosts)-maxRows)
	}
	text.WriteByte('\n')
}

// wrap breaks text between words, unless the width is too narrow to read.
func wrap(text string, width int) (lines []string) {
	const narrowest = 30
	if width < narrowest {
		return []string{text}
	}
	for word := range strings.SplitSeq(text, " ") {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
