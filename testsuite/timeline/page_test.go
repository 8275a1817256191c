//go:build linux

package timeline

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

func pageOf(t testing.TB, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	timeline(t, append(args, "-o", path)...)
	return path
}

// regular writes traces in which call n spans the second half of millisecond n, but the culprit comes 400 µs later.
func regular(t testing.TB, ranks, calls int) string {
	t.Helper()
	dir := t.TempDir()
	for rank := range ranks {
		var b bytes.Buffer
		fmt.Fprintf(&b, `[{"name":"goccl","ph":"M","args":{"format":1,"job":"j","name":"regular","rank":%d,"size":%d,`+
			`"host":"node%d","process":%d,"began":"2026-01-31T09:30:00Z"}}`, rank, ranks, rank/4, rank+1)
		wait := 400
		if rank == culprit {
			wait = 0
		}
		for n := 1; n <= calls; n++ {
			fmt.Fprintf(&b, ",\n"+`{"ph":"X","dur":%d,"ts":%d,"cat":"collective","name":"all-reduce","args":{"comm":"0","seq":%d,"bytes":%d,`+
				`"type":"float32","op":"sum","algorithm":"Ring","protocol":"Simple","wait":%d,"moving":100}}`, wait+100, 1000*n+900-wait, n, 1024<<(n%8), wait)
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("j.%d.json", rank)), append(b.Bytes(), "\n]\n"...), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// The heights within a lane, as expressions.
const (
	ofCalls  = "lane.rowsTop + ROW - 6"
	ofPhases = "lane.top + STRIP + 3"
	ofMarks  = "lane.top + 4"
)

// place is where a lane shows a moment, which may be an expression.
func (p *tab) place(lane int, height string, moment any) point {
	p.t.Helper()
	return eval[point](p, `((lane, r) => ({x: r.x + xOf(%v), y: r.y + %s - scroller.scrollTop}))(run.lanes[%d], canvas.getBoundingClientRect())`, moment, height, lane)
}

func (p *tab) colorAt(at point) string {
	p.t.Helper()
	return eval[string](p, `((r) => "#" + [...canvas.getContext("2d").getImageData(%v - r.x, %v - r.y, 1, 1).data.slice(0, 3)]`+
		`.map((n) => n.toString(16).padStart(2, "0")).join(""))(canvas.getBoundingClientRect())`, at.X, at.Y)
}

// shows checks the range of microseconds in view, to a hundredth.
func (p *tab) shows(after string, from, to float64) {
	p.t.Helper()
	if got := eval[[2]float64](p, "[view.from, view.to]"); math.Abs(got[0]-from)+math.Abs(got[1]-to) > (to-from)/50 {
		p.t.Errorf("after %s it shows %v, want [%v %v]", after, got, from, to)
	}
}

func TestPage(t *testing.T) {
	b := newBrowser(t)
	procs.Goccl(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"summary and tooltips": summaryAndTooltips, "zoom and pan": zoomAndPan, "recovery": recoveryPhases, "labels stay text": labelsStayText,
		"100,000 events": manyEvents, "many ranks": manyRanks, "no calls": noCalls,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

func summaryAndTooltips(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, regular(t, 4, 60)))
	expect(t, p.text("share"), `^40\.\d% of the run`, "0.0% between hosts", "over 30%")
	expect(t, p.text("stragglers"), "^rank 2 on node0 kept others waiting for 24.0 ms")
	expect(t, p.text("bandwidth"), `all-reduce\s+4\s+128 KiB\s+Ring/Simple\s+7\s+700 µs\s+100 µs\s+1.31`)
	expect(t, p.hover(p.place(1, ofCalls, 7700)), "^all-reduce #7$", "rank 1, node0", "128 KiB, float32, sum", `waiting\s+400 µs`)
	expect(t, p.hover(p.place(culprit, ofCalls, 7950)), `came late by\s+400 µs`)
	if text := p.hover(p.place(culprit, ofCalls, 7450)); text != "" {
		t.Errorf("a gap has the tooltip %q", text)
	}
	if waiting, gap := p.colorAt(p.place(1, ofCalls, 7700)), p.colorAt(p.place(culprit, ofCalls, 7700)); waiting == gap {
		t.Errorf("a call and a gap are both %s", gap)
	}
	expect(t, p.hover(eval[point](p, `((r) => ({x: r.x + points[7].x, y: r.y + points[7].y}))($("chart").getBoundingClientRect())`)), "128 KiB", "1.31 GB/s")
	p.resize(400, 800)
	if eval[bool](p, "document.documentElement.scrollWidth > innerWidth") {
		t.Error("it does not fit a narrow window")
	}
}

func zoomAndPan(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, regular(t, 4, 60)))
	at := func(moment float64) point { return p.place(0, ofCalls, moment) }
	p.drag(at(20_000), at(40_000), shift)
	p.shows("a shift-drag", 20_000, 40_000)
	p.drag(at(30_000), at(25_000), 0)
	p.shows("a drag", 25_000, 45_000)
	p.press("#zoom-in")
	p.shows("the button +", 30_000, 40_000)
	p.key("d")
	p.shows("the key D", 31_250, 41_250)
	p.click(at(35_700), 2)
	p.shows("a double click", 35_375, 36_125)
	if got, want := p.colorAt(at(35_950)), eval[string](p, `colorOf("all-reduce")`); got != want {
		t.Errorf("the call is %s, want %s", got, want)
	}
	p.key("0")
	p.shows("the key 0", 1500, 61_000)
	p.wheel(at(11_000), -math.Log(2)/0.003)
	p.hover(at(11_000)) // a wheel's event may be delivered late, but not after the next
	p.shows("the wheel", 6100, 36_150)
}

func recoveryPhases(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, recovered(t, "victim")))
	expect(t, p.text("recoveries"), "communicator gradients lost rank 2: normal", "cause: .*rank 2 exited")
	expect(t, p.text("legend"), "detection", "isolation", "reconstruction", "resuming")
	p.press("#recoveries button")
	isolation := `lane.phases.find((phase) => phase.name === "isolation")`
	if !eval[bool](p, "run.lanes.every((lane) => lane.phases.every((phase) => phase.start > view.from && phase.start < view.to)) && view.from > whole.from") {
		t.Error("the link does not zoom to the recovery")
	}
	eval[any](p, "((lane) => showAround(%s.start, %[1]s.start + %[1]s.dur))(run.lanes[0])", isolation)
	at := p.place(0, ofPhases, "(view.from + view.to) / 2")
	got := []string{p.colorAt(at), p.colorAt(point{at.X + 5, at.Y})} // a line of the grid may cross one of them
	if want := eval[string](p, `PHASE_COLORS.get("isolation")`); !slices.Contains(got, want) {
		t.Errorf("the phase is %s, want %s", got, want)
	}
	expect(t, p.hover(at), "^recovery: isolation$", `lost\s+2`)
}

func labelsStayText(t *testing.T, b *browser) {
	dir := recovered(t, "hostile")
	// A rank's own checks may not let such a host, program or call through, but a file can hold them.
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		text := string(data)
		for _, start := range []string{`"host":"`, `"name":"timeline`, `"name":"all-`, `"algorithm":"`, `"cause":"`} {
			text = strings.ReplaceAll(text, start, start+`</title></script><img src=x onerror=attacked=1>`)
		}
		if err != nil || os.WriteFile(path, []byte(text), 0o666) != nil {
			t.Fatal("cannot rewrite", path, err)
		}
	}
	p := b.open(t, pageOf(t, dir))
	if text := p.hover(p.place(culprit, ofMarks, "lane.instants[0].at")); !strings.Contains(text, "mark: "+markup) {
		t.Errorf("the mark's tooltip is %q", text)
	}
	if text := p.hover(p.place(0, ofCalls, "lane.calls[FIELDS + START] + lane.calls[FIELDS + DUR] / 2")); !strings.Contains(text, markup) {
		t.Errorf("the call's tooltip is %q", text)
	}
	for _, id := range []string{"tooltip", "recoveries", "legend", "bandwidth", "ranks"} {
		expect(t, p.text(id), "</script><img src=x")
	}
	if eval[bool](p, `"attacked" in window || document.images.length > 0 || document.scripts.length !== 2`) {
		t.Error("a label has become markup")
	}
}

func manyEvents(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, regular(t, 8, 12_500)))
	expect(t, p.text("stragglers"), "^rank 2 .* 12500 of 12500 collectives")
	strokes := eval[int](p, `{
		const g = canvas.getContext("2d");
		let n = 0;
		g.fillRect = (...box) => { n++; CanvasRenderingContext2D.prototype.fillRect.apply(g, box); };
		draw();
		delete g.fillRect;
		return n;
	}`)
	if most := 8 * 2 * 1280; strokes < 8*1000 || strokes > most {
		t.Errorf("a frame has %d strokes, want about one for each column of each lane", strokes)
	}
	if n := eval[int](p, `document.querySelectorAll("*").length`); n > 1000 {
		t.Errorf("the page has %d elements", n)
	}
	eval[any](p, "show(12_340_000, 12_350_000)")
	expect(t, p.hover(p.place(7, ofCalls, 12_345_700)), "^all-reduce #12345$", "rank 7, node1")
}

func manyRanks(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, regular(t, 256, 4)))
	eval[any](p, "scroller.scrollTop = 1e6")
	expect(t, p.hover(p.place(255, ofCalls, 2700)), "^all-reduce #2$", "rank 255, node63")
}

func noCalls(t *testing.T, b *browser) {
	p := b.open(t, pageOf(t, regular(t, 2, 0)))
	p.key("w")
	expect(t, p.text("bandwidth"), "No call has completed")
	expect(t, p.text("notes"), "it has no events")
}

// BenchmarkPage is of 100,000 events. A frame shows all of them, and includes reading a pixel back so that it is painted.
func BenchmarkPage(b *testing.B) {
	chromium, dir := newBrowser(b), regular(b, 8, 12_500)
	path := pageOf(b, dir)
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			pageOf(b, dir)
		}
	})
	b.Run("open", func(b *testing.B) {
		p := chromium.open(b, path)
		for b.Loop() {
			p.load()
		}
	})
	b.Run("frame", func(b *testing.B) {
		p := chromium.open(b, path)
		b.ResetTimer()
		eval[any](p, `{ for (let i = 0; i < %d; i++) { draw(); canvas.getContext("2d").getImageData(0, 0, 1, 1); } }`, b.N)
	})
}
