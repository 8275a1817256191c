package timelinecmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
)

func TestSince(t *testing.T) {
	dir := save(t, newJob("aa").steps(50, 50))
	for since, calls := range map[string]int64{
		"250ms": 3, "0.25": 3, "1h": 10, "+250ms": 8, "+0.25": 8, "+0.250 s": 8, "2020-01-01": 10,
		"2026-01-31T09:30:00.45Z": 6, "2026-01-31 10:30:00.45 +01:00": 6,
		began.Add(450 * time.Millisecond).Local().Format("2006-01-02 15:04:05.000"): 6,
	} {
		s := summarize(t, dir, "--since", since)
		if s.Ranks[0].Calls != calls {
			t.Errorf("since %s there are %d calls, want %d", since, s.Ranks[0].Calls, calls)
		}
	}
	near(t, "the share", summarize(t, dir, "--since", "125ms").Communication.Total, 0.6)
	refuses(t, "after the trace's end at 2026-01-31T09:30:01Z", dir, "--since", "+2s")
	for _, since := range []string{"yesterday", "-1s", "", "01/02/2026"} {
		refuses(t, "want 10m", dir, "--since", since)
	}
}

func TestBadArguments(t *testing.T) {
	dir := t.TempDir()
	refuses(t, "name the folder")
	refuses(t, "needs a file's name", fixture, "-o", "")
	refuses(t, "none of the others", fixture, "-o", "-", "--json")
	refuses(t, "is a directory", fixture, "-o", dir)
	refuses(t, "page.html: no such file", fixture, "-o", filepath.Join(dir, "absent", "page.html"))
}

func TestNoTraceIsOverwritten(t *testing.T) {
	j := newJob("a")
	dir := save(t, j)
	own := filepath.Join(dir, "first.0.json")
	link := filepath.Join(dir, "link.html")
	if err := os.Symlink(own, link); err != nil {
		t.Fatal(err)
	}
	newer := write(t, filepath.Join(dir, "newer.bak"), newJob("a", object{"format": 2}).text(0))
	damaged := write(t, filepath.Join(dir, "damaged.json"), j.text(0)[:20])
	for _, path := range []string{own, link, newer, damaged} {
		before := read(t, path)
		refuses(t, "a trace", dir, "-o", path)
		if read(t, path) != before {
			t.Errorf("%s has changed", path)
		}
	}
}

func TestAPageIsReplacedOnlyByAPage(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "page.html"), "earlier")
	if err := os.Chmod(path, 0o600); err != nil {
		t.Fatal(err)
	}
	refuses(t, "holds no trace", dir, "-o", path)
	if read(t, path) != "earlier" {
		t.Error("a failure has changed the page")
	}
	output(t, fixture, "-o", path)
	contains(t, read(t, path), "</html>")
	entries, _ := os.ReadDir(dir)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || len(entries) != 1 {
		t.Errorf("got %v, %v among %v", info, err, entries)
	}
}

func TestControlCharactersInLabelsAreEscaped(t *testing.T) {
	const label = "x\x1b[2J\u009b\u202e\r\nforged\t"
	j := newJob("aa", object{"name": label, "host": label}).steps(10, 90)
	j.instant(0, "communicator", label, 0, object{"comm": "0"})
	j.instant(0, "warning", label, 0, nil)
	j.lose(0, "1", 1000, 2, "normal")
	dir := save(t, j)
	_, err := execute(dir, "--job", "other")
	for _, text := range []string{output(t, dir), output(t, dir, "--json"), err.Error()} {
		if strings.Contains(text, "\nforged") || !strings.Contains(text, "forged") ||
			strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("got %q", text)
		}
	}
	if got := summarize(t, dir).Ranks[0].Host; got != label {
		t.Errorf("the JSON has %q", got)
	}
}

func TestManyRanksAreCutToTheLatest(t *testing.T) {
	arrivals := make([]float64, 40)
	arrivals[33] = 90
	dir := save(t, newJob(strings.Repeat("a", len(arrivals))).steps(arrivals...))
	text := output(t, dir)
	_, rows, _ := strings.Cut(text, "NET\n")
	contains(t, text, "the 16 latest of 40")
	if !strings.HasPrefix(rows, "  33 ") || len(summarize(t, dir).Ranks) != 40 {
		t.Error(text)
	}
}

// The other tests decode into the command's own types, so they would not notice a rename.
func TestJSONHasTheMonitorsNames(t *testing.T) {
	contains(t, output(t, fixture, "--json"), `"id": "yzbdri7n"`, `"pid": 22299`, `"collective": "all-reduce"`, `"comm": "gradients"`)
}
