package timelinecmd

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func TestFormat1StillOpens(t *testing.T) {
	if diff := cmp.Diff(read(t, fixture+".txt"), output(t, fixture)); diff != "" {
		t.Error(diff)
	}
	contains(t, output(t, fixture, "-o", "-"), "<!DOCTYPE html>", "communicator gradients lost rank 3")
}

func TestATraceCutAnywhereKeepsItsWholeEvents(t *testing.T) {
	j := newJob("a")
	j.call(0, 1, 0, 1)
	j.call(0, 2, 1, 2)
	text, path := j.text(0), filepath.Join(t.TempDir(), "cut.json")
	for n := strings.Index(text, "},\n") + 1; n < len(text)-1; n++ {
		// A call's line ends with its time.
		want := strings.Count(text[:n], `"ph":"X","ts":0}`) + strings.Count(text[:n], `"ts":1000}`)
		s := summarize(t, write(t, path, text[:n]))
		if int(s.Ranks[0].Calls) != want || len(s.Notes) != 1 || !strings.Contains(s.Notes[0], "as after a kill") {
			t.Fatalf("%q has %d calls, want %d, and notes %q", text[:n], s.Ranks[0].Calls, want, s.Notes)
		}
	}
}

func TestSavingAgainChangesNothing(t *testing.T) {
	text := newJob("a").steps(50).text(0)
	path := filepath.Join(t.TempDir(), "a.JSON")
	want := output(t, write(t, path, text))
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(text), "", "\t"); err != nil {
		t.Fatal(err)
	}
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, variant := range map[string]string{
		"UTF-16":          inUTF16,
		"byte-order mark": "\ufeff" + text,
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"one line":        strings.ReplaceAll(text, "\n", ""),
		"indented":        indented.String(),
		"a later field":   strings.ReplaceAll(text, `"args":{`, `"args":{"later":[{}],`),
		"another zone":    strings.Replace(text, "T09:30:00Z", " 15:00:00+05:30", 1),
	} {
		write(t, path, variant)
		if diff := cmp.Diff(want, output(t, filepath.Dir(path))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestDamageIsNoted(t *testing.T) {
	text := newJob("a").steps(50).text(0)
	path := filepath.Join(t.TempDir(), "a.json")
	for _, c := range []struct {
		old, new, note string
		calls          int64
	}{
		{"\n]\n", "\n]\nq\":7}}\n]\n", "garbled at line 14", 10},
		{`"seq":3}`, "\x00\x00", "garbled at line 6", 2},
		{`"seq":3}`, `"seq":"3"}`, `skipped 1 event: on line 6, "seq" cannot be a JSON string`, 9},
		{`"collective"`, `"Collective"`, `on line 4, this goccl knows no event with "cat" "Collective"`, 9},
		{`"dur":50000`, `"dur":-1`, `on line 4, "dur" is out of range`, 9},
		{`,"ts":50000`, "", `on line 4, "ts" is missing`, 9},
	} {
		s := summarize(t, write(t, path, strings.Replace(text, c.old, c.new, 1)))
		contains(t, strings.Join(s.Notes, "\n"), c.note)
		if s.Ranks[0].Calls != c.calls {
			t.Errorf("%s: %d calls are left, want %d", c.note, s.Ranks[0].Calls, c.calls)
		}
	}
}

func TestFilesThatAreNotTracesAreRefused(t *testing.T) {
	header := func(o object) string { return newJob("a", o).text(0) }
	for want, text := range map[string]string{
		"it is empty":                  "",
		"unpack it first":              "\x1f\x8b\x08\x00",
		"UTF-16 without a byte order":  "[\x00{\x00",
		"which is a JSON array":        `{"traceEvents":[]}`,
		`first event is named "goccl"`: `[{"name":"step"}]`,
		"first event cannot be read":   `[{"name":"goc`,
		"format 2, from goccl \"9.0\"": header(object{"format": 2, "version": "9.0"}),
		`no valid "format"`:            header(object{"format": nil}),
		`no "job"`:                     header(object{"job": ""}),
		`no "rank"`:                    header(object{"rank": nil}),
		"claims rank 1 of 1":           header(object{"rank": 1}),
		`"size" cannot be a JSON str`:  header(object{"size": "1"}),
		`its "began" is "today"`:       header(object{"began": "today"}),
	} {
		path := write(t, filepath.Join(t.TempDir(), "a.json"), text)
		refuses(t, want, path)
		refuses(t, want, filepath.Dir(path))
	}
	refuses(t, "GOCCL_PROFILE_DIR", t.TempDir())
	refuses(t, "absent: no such file", "absent")
}

func TestOtherFilesInAFolderAreNoted(t *testing.T) {
	j := newJob("aaaa").steps(50, 50, 50)
	j.events[3] = nil
	dir := save(t, j)
	write(t, filepath.Join(dir, "config.json"), "{}")
	write(t, filepath.Join(dir, "copy.json"), j.text(0)[:400])
	if err := os.Remove(filepath.Join(dir, "first.1.json")); err != nil {
		t.Fatal(err)
	}
	s := summarize(t, dir)
	contains(t, strings.Join(s.Notes, "\n"), "config.json: it is not a goccl trace", "copy.json: it is a copy of", "no trace of rank 1", "first.3.json: it has no events")
	if len(s.Ranks) != 3 || s.Ranks[0].Calls != 10 {
		t.Errorf("got %+v", s.Ranks)
	}
	write(t, filepath.Join(dir, "later.json"), newJob("a", object{"format": 2}).text(0))
	refuses(t, "use a newer goccl", dir)
}

func TestHostsFoldersAreMerged(t *testing.T) {
	j, a, b := newJob("ab").steps(50, 90), t.TempDir(), t.TempDir()
	write(t, filepath.Join(a, "0.json"), j.text(0))
	write(t, filepath.Join(b, "1.json"), j.text(1))
	if diff := cmp.Diff(output(t, save(t, j)), output(t, b, a)); diff != "" {
		t.Error(diff)
	}
}

func TestChoosingAJob(t *testing.T) {
	grown := newJob("aa", object{"job": "fine", "began": began.Add(2 * time.Second)}).steps(50, 50)
	grown.headers[1]["process"] = 200
	// A container that is started again has the same process ids.
	again := newJob("aa", object{"job": "again", "name": "tune", "began": began.Add(time.Hour)})
	dir := save(t, newJob("aa").steps(50, 50), grown, again)
	contains(t, output(t, dir), "tune: 2 ranks on 1 host, job again,", "Left out (choose with --job)\n  fine: train, 2 ranks")
	contains(t, output(t, dir, "--job", "fir"), "job first, began")
	refuses(t, "could be any of first (train), fine (train)", dir, "--job", "fi")
	refuses(t, "is none of first (train), fine (train), again (tune)", dir, "--job", "other")

	s := summarize(t, dir, "--job", "train")
	if len(s.Jobs) != 2 || len(s.Ranks) != 3 || s.Ranks[0].Calls != 20 || s.Ranks[2].Label != "rank 1 (pid 200)" {
		t.Errorf("got %+v", s)
	}
	near(t, "the end", s.To, 3e6)
}

// FuzzTrace checks that whatever can be read can also be shown.
func FuzzTrace(f *testing.F) {
	j := newJob("aa").steps(10, 90)
	j.lose(0, "1", 1000, 5, "normal")
	j.call(0, 11, 1000, 1000, object{"calls": 1 << 53, "bytes": 1 << 53})
	f.Add(j.text(0))
	f.Add(strings.ReplaceAll(j.text(0), `"dur":90000`, `"dur":1e-320`))
	f.Fuzz(func(t *testing.T, text string) {
		dir := save(t, j)
		write(t, filepath.Join(dir, "first.0.json"), text)
		if _, err := execute(dir); err == nil {
			summarize(t, dir)
			if page := output(t, dir, "-o", "-"); strings.Contains(page, "json: unsupported value") {
				t.Error("the page has no data")
			}
		}
	})
}
