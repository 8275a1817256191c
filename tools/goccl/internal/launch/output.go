package launch

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
)

// maxLine bounds the memory that one stream takes. A longer line is split.
const maxLine = 16 << 20

// output merges the ranks' streams, a whole line at a time.
type output struct {
	width int // digits of a rank in a prefix; 0 for no prefix

	broken atomic.Bool // a write has failed

	// One lock serves both streams, because they are often the same file.
	mu sync.Mutex
}

func newOutput(job Job) *output {
	if job.NoPrefix {
		return &output{}
	}
	return &output{width: len(strconv.Itoa(job.size() - 1))}
}

// prefix returns what each of a rank's lines starts with. All ranks' prefixes have the same length.
func (o *output) prefix(rank int) string {
	if o.width == 0 {
		return ""
	}
	return fmt.Sprintf("[%*d] ", o.width, rank)
}

// relay copies a rank's lines until the source ends, and reports false if the destination fails before that.
// It passes each line to observe, unless that is nil.
func (o *output) relay(to io.Writer, from io.Reader, rank int, observe func(line []byte)) bool {
	prefix := o.prefix(rank)
	scanner := bufio.NewScanner(from)
	scanner.Buffer(make([]byte, 16<<10), maxLine)
	scanner.Split(wholeLines)
	var text []byte
	for scanner.Scan() {
		text = text[:0]
		lines := scanner.Bytes()
		for len(lines) > 0 {
			line := lines[:firstLine(lines)]
			lines = lines[len(line):]
			if observe != nil {
				observe(line)
			}
			text = append(append(text, prefix...), line...)
		}
		if last := text[len(text)-1]; last != '\n' && last != '\r' {
			text = append(text, '\n')
		}
		if !o.write(to, text) {
			return false
		}
	}
	return true
}

// write writes whole lines, and reports whether that succeeded.
func (o *output) write(to io.Writer, lines []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := to.Write(lines)
	if err != nil {
		o.broken.Store(true)
	}
	return err == nil
}

// wholeLines is a [bufio.SplitFunc] that takes all the complete lines at once.
// A lone carriage return ends a line too, so that progress bars move.
func wholeLines(data []byte, atEOF bool) (advance int, lines []byte, err error) {
	// A final carriage return may be the first half of CR LF.
	settled := bytes.TrimSuffix(data, []byte("\r"))
	end := 0
	if bytes.IndexByte(settled, '\n') >= 0 || bytes.IndexByte(settled, '\r') >= 0 {
		end = bytes.LastIndexAny(settled, "\r\n") + 1
	}
	if end == 0 && (atEOF || len(data) >= maxLine) {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// firstLine returns the length of the first line, with its ending.
func firstLine(lines []byte) int {
	i := bytes.IndexAny(lines, "\r\n")
	switch {
	case i < 0:
		return len(lines)
	case bytes.HasPrefix(lines[i:], []byte("\r\n")):
		return i + 2
	}
	return i + 1
}
