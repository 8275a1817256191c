package timelinecmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/summary"
)

// fixture is a recorded run in format 1. It must always open, so it is never rewritten.
const fixture = "testdata/format1"

type object = map[string]any

func with(base object, more ...object) object {
	for _, m := range more {
		maps.Copy(base, m)
	}
	return base
}

// A job is made-up traces, with times in milliseconds.
type job struct {
	headers []object
	events  [][]object
}

var began = time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC)

// newJob has a rank for each letter of layout, on the host of that name. Each opens communicator 0 at time 0.
func newJob(layout string, header ...object) *job {
	j := &job{events: make([][]object, len(layout))}
	for rank, host := range layout {
		j.headers = append(j.headers, with(object{
			"format": 1, "job": "first", "name": "train", "rank": rank, "size": len(layout), "host": string(host), "process": 100 + rank, "began": began,
		}, header...))
		j.instant(rank, "communicator", "", 0, object{"comm": "0", "ranks": fmt.Sprint("0-", len(layout)-1)})
	}
	return j
}

func (j *job) instant(rank int, category, name string, at float64, args object) {
	j.events[rank] = append(j.events[rank], object{"ph": "i", "cat": category, "name": name, "ts": at * 1e3, "args": args})
}

func (j *job) span(rank int, category, name string, from, to float64, args object) {
	j.events[rank] = append(j.events[rank], object{"ph": "X", "cat": category, "name": name, "ts": from * 1e3, "dur": (to - from) * 1e3, "args": args})
}

func (j *job) call(rank, seq int, from, to float64, args ...object) {
	j.span(rank, "collective", "all-reduce", from, to, with(object{"comm": "0", "seq": seq, "bytes": 1000, "moving": (to - from) * 1e3}, args...))
}

// steps adds ten calls, 100 ms apart, at which each rank arrives so far into the step.
func (j *job) steps(arrivals ...float64) *job {
	for step := range 10 {
		for rank, at := range arrivals {
			j.call(rank, step+1, float64(100*step)+at, float64(100*step+100))
		}
	}
	return j
}

func (j *job) text(rank int) string {
	var lines []string
	for _, e := range append([]object{{"name": "goccl", "ph": "M", "args": j.headers[rank]}}, j.events[rank]...) {
		line, _ := json.Marshal(e)
		lines = append(lines, string(line))
	}
	return "[\n" + strings.Join(lines, ",\n") + "\n]\n"
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// save returns a new folder with the jobs' traces.
func save(t testing.TB, jobs ...*job) string {
	t.Helper()
	dir := t.TempDir()
	for _, j := range jobs {
		for rank, header := range j.headers {
			write(t, filepath.Join(dir, fmt.Sprintf("%s.%d.json", header["job"], rank)), j.text(rank))
		}
	}
	return dir
}

func execute(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := Command()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.Execute()
	return out.String(), err
}

func output(t testing.TB, args ...string) string {
	t.Helper()
	out, err := execute(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func summarize(t *testing.T, args ...string) (s summary.Summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(output(t, append(args, "--json")...)), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func refuses(t *testing.T, phrase string, args ...string) {
	t.Helper()
	if _, err := execute(args...); err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("%q: got %v, want %q", args, err, phrase)
	}
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-6) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
