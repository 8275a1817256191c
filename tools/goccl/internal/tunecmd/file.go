package tunecmd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/tools/goccl/internal/replace"
)

var tunedKeys = []string{string(param.ProtoTable), string(param.AlgoTable), string(param.StreamFrom), string(param.DirectFrom)}

const heading = "# goccl tune has measured these on this kind of machine."

// confFile is a configuration file, which need not exist yet.
type confFile struct {
	data   []byte
	values map[string]string // of the tuned keys that it sets
	lines  map[string]int    // where it sets them, from 1
}

// openFile refuses a file that could not be updated.
func openFile(path string) (*confFile, error) {
	f := &confFile{values: map[string]string{}, lines: map[string]int{}}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return f, replace.Check(path)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	config.SetEnviron(func() []string { return []string{string(param.ConfFile) + "=" + absolute} })
	defer config.SetEnviron(nil)
	v, err := config.Load(nil)
	if err != nil {
		return nil, fmt.Errorf("cannot update %s: %w", path, err)
	}
	for _, key := range tunedKeys {
		if s, err := v.Lookup(key); err == nil && s.Source.Name == absolute {
			f.values[key], f.lines[key] = s.Value, s.Source.Line
		}
	}
	if f.data, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	if bytes.ContainsRune(f.data, 0) {
		return nil, fmt.Errorf("cannot update %s: it is in UTF-16; save it as UTF-8", path)
	}
	return f, replace.Check(path)
}

var (
	lineEnd  = regexp.MustCompile(`\r\n|\r|\n`)
	line     = regexp.MustCompile(`[^\r\n]*(\r\n|\r|\n|$)`)
	exported = regexp.MustCompile(`(?i)^[\s\x{feff}]*(export\s+)?`)
	remark   = regexp.MustCompile(`\s+#[^\r\n]*`)
)

// update sets keys in the file as it is now, and leaves all else in it.
func update(path string, settings map[string]string) error {
	f, err := openFile(path)
	if err != nil {
		return err
	}
	lines, end, added := line.FindAllString(string(f.data), -1), lineEnd.FindString(string(f.data)+"\n"), ""
	for _, key := range tunedKeys {
		value, ours := settings[key]
		assignment := fmt.Sprintf(`%s="%s"`, key, value)
		if n := f.lines[key]; ours && n > 0 {
			old := lines[n-1]
			lines[n-1] = exported.FindString(old) + assignment + remark.FindString(old) + lineEnd.FindString(old)
		} else if ours {
			added += assignment + end
		}
	}
	text := strings.Join(lines, "")
	if added != "" && text != "" && !strings.ContainsAny(text[len(text)-1:], "\r\n") {
		text += end
	}
	if (added != "" || text == "") && !strings.Contains(text, heading) {
		text += heading + end
	}
	return replace.File(path, []byte(text+added))
}
