// Package page writes a run as one web page that fetches nothing.
package page

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"math"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/summary"
	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

//go:embed page.html page.css *.js
var files embed.FS

// scripts share one scope, and each uses only those before it.
var scripts = []string{"model.js", "draw.js", "tooltip.js", "controls.js", "chart.js"}

// maxEvents keeps the page's data well within the longest string that a browser holds.
const maxEvents = 4_000_000

// Write writes the page of a run and of its summary.
func Write(out io.Writer, run *trace.Run, s *summary.Summary) error {
	events := 0
	for _, lane := range run.Lanes {
		events += len(lane.Calls) + len(lane.Instants)
	}
	if events > maxEvents {
		return fmt.Errorf("the run has %d events, and a page holds %d: use --since, or name fewer ranks' files", events, maxEvents)
	}
	page, err := template.New("page.html").Funcs(template.FuncMap{
		"time": units.Time, "moment": units.Moment, "bytes": units.Bytes, "percent": units.Percent, "figures": units.Figures,
	}).ParseFS(files, "page.html")
	if err != nil {
		return err
	}
	style, err := files.ReadFile("page.css")
	if err != nil {
		return err
	}
	var script []byte
	for _, name := range scripts {
		text, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		script = append(script, text...)
	}
	return page.Execute(out, map[string]any{
		"Summary": s, "Limit": summary.HighShare, "Data": newData(run, s),
		"Style": template.CSS(style), "Script": template.JS(script),
	})
}

// data is what model.js reads.
type data struct {
	From      float64             `json:"from"`
	To        float64             `json:"to"`
	Kinds     []kind              `json:"kinds"`
	Lanes     []lane              `json:"lanes"`
	Bandwidth []summary.Bandwidth `json:"bandwidth"`
}

type kind struct {
	Name      string `json:"name"`
	Comm      int    `json:"comm"`
	CommName  string `json:"commName"`
	Type      string `json:"type"`
	Op        string `json:"op"`
	Algorithm string `json:"algorithm"`
	Protocol  string `json:"protocol"`
	State     string `json:"state"`
	Peer      int    `json:"peer"`
	Awaited   int    `json:"awaited"`
	Transfer  bool   `json:"transfer"`
}

type lane struct {
	Label     string    `json:"label"`
	Host      string    `json:"host"`
	First     float64   `json:"first"`
	Last      float64   `json:"last"`
	Straggler bool      `json:"straggler"`
	Calls     []float64 `json:"calls"` // the numbers of one call after another, as model.js names them
	Phases    []phase   `json:"phases"`
	Instants  []instant `json:"instants"`
}

type phase struct {
	Name  string  `json:"name"`
	Start float64 `json:"start"`
	Dur   float64 `json:"dur"`
	Comm  string  `json:"comm"`
	Lost  string  `json:"lost"`
	Cause string  `json:"cause"`
}

type instant struct {
	At      float64 `json:"at"`
	Text    string  `json:"text"`
	Warning bool    `json:"warning"`
}

func newData(run *trace.Run, s *summary.Summary) *data {
	d := &data{From: run.From, To: run.To, Kinds: []kind{}, Bandwidth: s.Bandwidth}
	kinds, comms := map[trace.Kind]int{}, map[*trace.Comm]int{}
	kindOf := func(k trace.Kind) float64 {
		if _, seen := comms[k.Comm]; !seen {
			comms[k.Comm] = len(comms)
		}
		if _, seen := kinds[k]; !seen {
			kinds[k] = len(kinds)
			d.Kinds = append(d.Kinds, kind{k.Name, comms[k.Comm], k.Comm.Name, k.Type, k.Op, k.Algorithm, k.Protocol, k.State, k.Peer, k.Awaited, k.Transfer})
		}
		return float64(kinds[k])
	}
	for i, from := range run.Lanes {
		rank := s.Ranks[i]
		l := lane{from.Label, from.Host, from.First, from.Last, rank.Straggler, []float64{}, []phase{}, []instant{}}
		for j, c := range from.Calls {
			l.Calls = append(l.Calls, short(c.Start), short(c.Dur), kindOf(*c.Kind), float64(c.Seq), float64(c.Count), float64(c.Bytes),
				short(c.Wait), short(c.Moving), short(c.Between), float64(c.Shm), float64(c.TCP), float64(c.Net), short(rank.LateBy[j]), short(c.Background))
		}
		for _, p := range from.Phases {
			l.Phases = append(l.Phases, phase{p.Name, p.Start, p.Dur, p.Comm.Name, words.Ranges(p.Lost), p.Cause})
		}
		for _, in := range from.Instants {
			l.Instants = append(l.Instants, instant(in))
		}
		d.Lanes = append(d.Lanes, l)
	}
	return d
}

// short rounds to nanoseconds, so that a number prints briefly.
func short(us float64) float64 { return math.Round(us*1e3) / 1e3 }
