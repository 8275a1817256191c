package tunecmd

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// progress draws a bar on a terminal, and elsewhere writes a line for each study. A nil one does nothing.
type progress struct {
	out         io.Writer
	terminal    *os.File
	title       string
	done, total int
}

// terminalPath names w for the ranks, whose own output is a pipe. It is empty unless w is a terminal.
func terminalPath(w io.Writer) string {
	if asTerminal(w) == nil {
		return ""
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", asTerminal(w).Fd()))
	return path
}

func asTerminal(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

func newProgress(stderr io.Writer, path string) *progress {
	p := &progress{out: stderr, terminal: asTerminal(stderr)}
	if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		p.terminal = asTerminal(file)
	}
	return p
}

// weight is roughly how long a size takes to measure, relative to a small one.
func weight(size int) int { return 1 + size>>20 }

func (p *progress) expect(sizes []int) {
	if p == nil {
		return
	}
	for _, size := range sizes {
		p.total += weight(size)
	}
}

func (p *progress) begin(title string) {
	if p == nil {
		return
	}
	p.title = title
	if p.terminal == nil {
		fmt.Fprintf(p.out, "%3d%% %s\n", 100*p.done/p.total, title)
	}
	p.draw()
}

func (p *progress) advance(size int) {
	if p != nil {
		p.done += weight(size)
		p.draw()
	}
}

const clearLine = "\r\x1b[K"

func (p *progress) draw() {
	const width = 30
	if p.terminal == nil {
		return
	}
	full := width * p.done / p.total
	text := fmt.Sprintf("%3d%% [%s%s] %s", 100*p.done/p.total, strings.Repeat("#", full), strings.Repeat("-", width-full), p.title)
	if columns, _, _ := term.GetSize(int(p.terminal.Fd())); columns > 0 {
		text = text[:min(len(text), columns-1)]
	}
	fmt.Fprint(p.terminal, clearLine, text)
}

func (p *progress) end() {
	if p != nil && p.terminal != nil {
		fmt.Fprint(p.terminal, clearLine)
	}
}
