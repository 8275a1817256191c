package doctorcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// mostRows is how many hosts the table shows.
const mostRows = 16

// report is what the command prints. Without an init it has no hosts.
type report struct {
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []finding `json:"findings"`
	Hosts    []host    `json:"hosts,omitempty"`
	Paths    []path    `json:"paths,omitempty"`
}

// finish orders and counts the findings.
func (r *report) finish() {
	r.Findings = merge(r.Findings)
	for _, f := range r.Findings {
		switch f.Level {
		case serious:
			r.Errors++
		case warning:
			r.Warnings++
		}
	}
}

// where names ranks by their hosts, if they are all that those have.
func (r *report) where(ranks []int) string {
	ranks = slices.Sorted(slices.Values(ranks))
	var names []string
	whole := true
	for _, h := range r.Hosts {
		among := 0
		for _, rank := range h.Ranks {
			if _, found := slices.BinarySearch(ranks, rank); found {
				among++
			}
		}
		if among > 0 {
			names, whole = append(names, h.Name), whole && among == len(h.Ranks)
		}
	}
	numbers := "rank " + words.Ranges(ranks)
	if len(ranks) > 1 {
		numbers = "ranks " + some(strings.Split(words.Ranges(ranks), ","), ",")
	}
	switch {
	case len(r.Hosts) < 2:
		return numbers
	case whole:
		return some(names, ", ")
	}
	return numbers + " of " + some(names, ", ")
}

func (r *report) write(w io.Writer) error {
	var text strings.Builder
	if len(r.Hosts) > 1 {
		r.writeHosts(&text)
	}
	size := 0
	for _, h := range r.Hosts {
		size += len(h.Ranks)
	}
	const line = "%-8s %-12s %s\n"
	for _, f := range r.Findings {
		if len(f.Ranks) > 0 && len(f.Ranks) < size {
			if f.Level == fine {
				continue // a large job would have many
			}
			f.Message = r.where(f.Ranks) + ": " + f.Message
		}
		fmt.Fprintf(&text, line, f.Level, f.Check, plain(f.Message))
		if f.Fix != "" {
			fmt.Fprintf(&text, line, "", "", "fix: "+plain(f.Fix))
		}
	}
	fmt.Fprintf(&text, "\n%s, %s\n", words.Counted(r.Errors, "error"), words.Counted(r.Warnings, "warning"))
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *report) writeHosts(text *strings.Builder) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tRANKS\tINTERFACE\tMTU\tROUND TRIP\tSENDS")
	for number, h := range r.Hosts[:min(len(r.Hosts), mostRows)] {
		var names, mtus []string
		for _, i := range h.Interfaces {
			names, mtus = append(names, i.Name), append(mtus, fmt.Sprint(i.MTU))
		}
		out := pick(r.Paths, func(p path) bool { return p.From == number })
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", plain(h.Name), words.Ranges(h.Ranks), cmp.Or(plain(some(names, ",")), "-"),
			cmp.Or(some(slices.Compact(mtus), ","), "-"), span(figures(out, roundTrip), delay), span(figures(out, bandwidth), rate))
	}
	_ = table.Flush() // a Builder does not fail
	if len(r.Hosts) > mostRows {
		fmt.Fprintf(text, "and %d more, which --json shows\n", len(r.Hosts)-mostRows)
	}
	text.WriteByte('\n')
}

// plain keeps text from settings and other hosts to one line, without a terminal's escapes.
func plain(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, text)
}
