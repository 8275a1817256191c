//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"math"
	"slices"
)

// The chart's geometry, in pixels.
const (
	chartWidth, chartHeight = 800, 340
	plotLeft, plotRight     = 48.0, chartWidth - 16.0
	plotTop, plotBottom     = 84.0, chartHeight - 50.0
)

var barColors = []string{"#0b6bcb", "#5f6b7a", "#97a1ad", "#ccd2d9"}

// chart draws the first collective: at each size, a bar for each library's speed over the fastest rival's.
func (r *report) chart() ([]byte, error) {
	c := r.Collectives[0]
	i := slices.IndexFunc(c.Tables, func(t table) bool { return t.Complete })
	if i < 0 {
		return nil, errors.New("no chart is drawn, since no table has every size; raise --rounds")
	}
	t, top := c.Tables[i], 1.0
	for _, res := range t.Results {
		top = max(top, res.Ratio)
	}
	tick := math.Ceil(top/3) / 2
	top = math.Ceil(top*1.05/tick) * tick
	y := func(ratio float64) float64 { return plotBottom - ratio/top*(plotBottom-plotTop) }

	var svg bytes.Buffer
	text := func(x, y float64, attributes, content string) {
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	box := func(x, y, width, height float64, color string) {
		fmt.Fprintf(&svg, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n", x, y, width, height, color)
	}
	title := fmt.Sprintf("%s on %d ranks: %s is %s as fast as the fastest rival (geometric mean)", c.Name, r.Ranks, r.Libraries[0].Name, formatRatio(t.GeometricMean))
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img" font-family="sans-serif" font-size="12" fill="#1f2328">`, chartWidth, chartHeight)
	fmt.Fprintf(&svg, "\n<title>%s</title>\n", html.EscapeString(title))
	box(0, 0, chartWidth, chartHeight, "#ffffff")
	text(16, 24, `font-size="15" font-weight="bold"`, title)
	text(16, 44, `fill="#59636e"`, "Speed over the fastest rival's at each size; higher is better. Float32 on "+r.CPU+".")
	for i, lib := range r.Libraries {
		box(16+float64(i)*110, 57, 12, 12, barColors[min(i, len(barColors)-1)])
		text(33+float64(i)*110, 67, "", lib.Name)
	}
	for ratio := 0.0; ratio <= top; ratio += tick {
		box(plotLeft, y(ratio), plotRight-plotLeft, 1, "#e4e7eb")
		text(plotLeft-6, y(ratio)+4, `text-anchor="end" fill="#59636e"`, fmt.Sprintf("%gx", ratio))
	}
	group := (plotRight - plotLeft) / float64(len(t.Results))
	bar := 0.8 * group / float64(len(r.Libraries))
	for i, res := range t.Results {
		left := plotLeft + (float64(i)+0.1)*group
		for j, lib := range r.Libraries {
			height := y(res.Times[res.Rival] / res.Times[lib.Name])
			box(left+float64(j)*bar, height, bar-1, plotBottom-height, barColors[min(j, len(barColors)-1)])
		}
		text(left+bar/2, y(res.Ratio)-5, `text-anchor="middle" font-weight="bold"`, formatRatio(res.Ratio))
		text(left+0.4*group, plotBottom+18, `text-anchor="middle"`, formatSize(res.Size))
		text(left+0.4*group, plotBottom+35, `text-anchor="middle" fill="`+barColors[0]+`"`, formatTime(res.Times[r.Libraries[0].Name]))
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes(), nil
}

func formatTime(us float64) string {
	if us >= 999.5 {
		return fmt.Sprintf("%.3g ms", us/1e3)
	}
	return fmt.Sprintf("%.3g µs", us)
}
