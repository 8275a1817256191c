package simcmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/sim"
)

// report is what the command prints.
type report struct {
	Simulated  bool   `json:"simulated"`
	Collective string `json:"collective"`
	Ranks      int    `json:"ranks"`
	Hosts      int    `json:"hosts"`
	Sizes      []row  `json:"sizes"`
}

type row struct {
	Bytes      int64     `json:"size_bytes"`
	Chosen     string    `json:"chosen"`
	Algorithms []outcome `json:"algorithms"`
}

// outcome has a time and a bandwidth, or the reason why the algorithm was skipped.
type outcome struct {
	Name         string   `json:"name"`
	Microseconds *float64 `json:"time_us"`
	BusBandwidth *float64 `json:"busbw_gb_per_s"`
	Skipped      string   `json:"skipped,omitempty"`
}

func newReport(c tuning.Collective, hosts []int, results []sim.Result) *report {
	r := &report{Simulated: true, Collective: c.String(), Ranks: len(hosts), Hosts: len(slices.Compact(slices.Sorted(slices.Values(hosts))))}
	for size := range slices.Chunk(results, len(c.Algorithms())) {
		row := row{Bytes: size[0].Bytes}
		for _, result := range size {
			o := outcome{Name: result.Algorithm.String()}
			switch {
			case errors.Is(result.Skipped, sim.ErrSlow):
				o.Skipped = result.Skipped.Error() + "; --slow includes it"
			case result.Skipped != nil:
				o.Skipped = result.Skipped.Error()
			default:
				o.Microseconds, o.BusBandwidth = new(float64(result.Time)/1e3), new(result.BusBandwidth/1e9)
			}
			row.Algorithms = append(row.Algorithms, o)
			if result.Chosen {
				row.Chosen = o.Name
			}
		}
		r.Sizes = append(r.Sizes, row)
	}
	return r
}

func (r *report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r *report) writeText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "# Simulated, not measured: %s of float32, ranks %d, hosts %d. * marks goccl's choice.\n", r.Collective, r.Ranks, r.Hosts)
	text.WriteString(r.table("time (us)", "%.1f", func(o outcome) *float64 { return o.Microseconds }))
	text.WriteString(r.table("bus bandwidth (GB/s)", "%.3f", func(o outcome) *float64 { return o.BusBandwidth }))
	var notes []string
	for _, row := range r.Sizes {
		for _, o := range row.Algorithms {
			if note := fmt.Sprintf("# -: %s %s\n", o.Name, o.Skipped); o.Skipped != "" && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if len(notes) > 0 {
		text.WriteString("\n" + strings.Join(notes, ""))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *report) table(title, format string, column func(outcome) *float64) string {
	lines := []string{"size (B)\t"}
	for _, o := range r.Sizes[0].Algorithms {
		lines[0] += o.Name + " \t"
	}
	for _, row := range r.Sizes {
		line := fmt.Sprint(row.Bytes, "\t")
		for _, o := range row.Algorithms {
			cell, mark := "-", " "
			if value := column(o); value != nil {
				cell = fmt.Sprintf(format, *value)
			}
			if o.Name == row.Chosen {
				mark = "*"
			}
			line += cell + mark + "\t"
		}
		lines = append(lines, line)
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	// Writes to a strings.Builder cannot fail.
	_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n")
	_ = w.Flush()
	return "\n# Simulated " + title + "\n" + strings.ReplaceAll(text.String(), " \n", "\n")
}
