package tunecmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

type report struct {
	Ranks    int               `json:"ranks"`
	Hosts    int               `json:"hosts"`
	File     string            `json:"file"`
	Settings map[string]string `json:"settings"` // those that are written to the file
	Findings []finding         `json:"findings"`
}

// finding is the outcome of a study.
type finding struct {
	Collective string  `json:"collective"`
	Subject    string  `json:"subject"`
	Parameter  string  `json:"parameter"`
	Points     []point `json:"sizes"`
	// Gain is the time before over the time after, in the second measurement, at the sizes whose choice differs.
	Gain    float64 `json:"gain,omitzero"`
	Changed bool    `json:"changed"`
}

type point struct {
	Size  int                `json:"size_bytes"` // of a buffer, or of a block if there is one for each rank
	Times map[string]float64 `json:"time_us"`    // by choice
	InUse string             `json:"in_use"`
	Best  string             `json:"best"`
}

func (r *report) write(w io.Writer, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	var out bytes.Buffer
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "COLLECTIVE\tCHOICE OF\tOUTCOME\tBY SIZE")
	for _, f := range r.Findings {
		outcome, ranges := "kept", formatRanges(rangesOf(f.Points, func(p point) string { return p.InUse }))
		if f.Changed {
			outcome, ranges = fmt.Sprintf("%.2fx faster", f.Gain), formatRanges(bestRanges(f.Points))+"; was "+ranges
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\n", f.Collective, f.Subject, outcome, strings.ReplaceAll(ranges, ",", ", "))
	}
	columns.Flush()
	_, err := out.WriteTo(w)
	return err
}

// advice says how a file that has been written takes effect.
func advice(path string, settings map[string]string) string {
	v, err := config.Load(nil)
	if err != nil {
		return err.Error()
	}
	written, _ := os.Stat(path)
	absolute, _ := filepath.Abs(path)
	use := fmt.Sprintf("To use it on every rank: export %s='%s'", param.ConfFile, strings.ReplaceAll(absolute, "'", `'\''`))
	text := ""
	for _, key := range tunedKeys {
		s, err := v.Lookup(key)
		if _, ours := settings[key]; err != nil || !ours {
			continue
		}
		if read, err := os.Stat(s.Source.Name); err == nil && os.SameFile(read, written) {
			use = "Jobs that start from here read it."
		} else if s.Source.Kind == config.FromEnvironment {
			text += fmt.Sprintf("\nUnset %s, which overrides the file.", key)
		}
	}
	return fmt.Sprintf("Wrote %s. %s%s", path, use, text)
}
