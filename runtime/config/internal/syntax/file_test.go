package syntax

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

const clean = "# größe\nA=4M\n\nB=x y\n"

func read(file string) string {
	var lines []string
	for _, l := range Lines(file) {
		lines = append(lines, fmt.Sprintf("{%d %s %s %v}", l.Number, l.Name, l.Text, l.Err))
	}
	return fmt.Sprint(lines)
}

var saved = map[string]string{
	"clean":              clean,
	"no last newline":    strings.TrimSpace(clean),
	"BOM":                "\ufeff" + clean,
	"Latin-1 comment":    "# gr\xf6\xdfe\nA=4M\n\nB=x y\n",
	"two files joined":   "\ufeff#\nA=4M\n\n\ufeffB=x y\n",
	"export":             "\nexport A=4M\n\nexport\tB='x y'\n",
	"quotes":             "\nA=\"4M\"\n\nB=“x y”\n",
	"spaces":             "\n  A = 4M \n \t\n\tB\u00a0=\u00a0x y\n",
	"trailing comments":  "  ; note\nA=4M # 'big'\n\nB=\"x y\"# two\n",
	"keys in lower case": "\na=4M\n\nb=x y\n",
}

func TestFilesAsSaved(t *testing.T) {
	for name, file := range saved {
		if got, want := read(file), "[{2 A 4M <nil>} {4 B x y <nil>}]"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"A=a#b":      "A a#b <nil>",
		"A=#b":       "A #b <nil>",
		"A='a # b'":  "A a # b <nil>",
		"A= # unset": "A  <nil>",
		"A==eth0":    "A =eth0 <nil>",
		"A=op=1":     "A op=1 <nil>",
		"A=it's":     "A it's <nil>",
		"export=1":   "EXPORT 1 <nil>",
		"A='a":       "A  the quote is not closed",
		"A='a' b":    "A  text follows the closing quote",
		"A: 1":       "A  not of the form KEY=VALUE",
		"export A 1": "A  not of the form KEY=VALUE",
		"=1":         "  not of the form KEY=VALUE",
	} {
		if got := read(text); got != "[{1 "+want+"}]" {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

// FuzzLines checks that invisible characters around the lines change nothing.
func FuzzLines(f *testing.F) {
	for _, file := range saved {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		want := read(file)
		if !utf8.ValidString(file) {
			return
		}
		variant := "\ufeff" + strings.ReplaceAll(file, "\n", " \n\u200b")
		if got := read(variant); got != want {
			t.Fatalf("%q gives %s, but %q gives %s", file, want, variant, got)
		}
	})
}
