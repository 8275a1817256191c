//go:build linux

package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const root = "../.."

// A page is a Markdown file.
type page struct {
	name   string // from the root, with slashes
	text   string
	prose  []string // its lines, with those of blocks left empty
	blocks []block
}

// A block is fenced code.
type block struct {
	line     int
	language string
	text     string
}

func read(t *testing.T, name string) page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	p := page{name: name, text: strings.ReplaceAll(string(data), "\r\n", "\n")}
	var open *block
	for i, line := range strings.Split(p.text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		prose := ""
		switch {
		case fence && open == nil:
			open = &block{line: i + 1, language: language}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			prose = line
		}
		p.prose = append(p.prose, prose)
	}
	if open != nil {
		t.Fatalf("%s:%d: the block never ends", name, open.line)
	}
	return p
}

// pages returns the README, and then all under docs.
func pages(t *testing.T) []page {
	t.Helper()
	all := []page{read(t, "README.md")}
	err := fs.WalkDir(os.DirFS(root), "docs", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".md") {
			all = append(all, read(t, name))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}
