package config

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config/internal/syntax"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/textfile"
)

const (
	userFile    = "~/.goccl.conf"
	maxFileSize = 1 << 20
)

// absent reports whether err, from reading a default file, means that the file should be skipped.
// It warns if the reason is a lack of permission, because the file may then exist.
func (r *reading) absent(err error) bool {
	if errors.Is(err, fs.ErrPermission) {
		r.warn("%v; going on without it", err)
		return true
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// addFiles appends the configuration files to the sources, strongest first.
func (r *reading) addFiles() error {
	if named := r.resolve(r.byName[string(param.ConfFile)]); named.Text != "" {
		path := named.Typed.(string)
		text, err := textfile.Read(path, maxFileSize)
		if err != nil {
			return fault.Invalidf("%s (%v): %w", param.ConfFile, named.source, err)
		}
		if err := r.addFile(path, text); err != nil {
			return err
		}
	}
	for _, path := range []string{r.env.expandHome(userFile), r.systemFile} {
		text, err := textfile.Read(path, maxFileSize)
		if r.absent(err) {
			continue
		}
		if err != nil {
			return fault.Invalidf("configuration file: %w", err)
		}
		if err := r.addFile(path, text); err != nil {
			return err
		}
	}
	return nil
}

// addFile appends one file to the sources. The file may be shared with other
// programs, so only a broken line that sets a GOCCL_ key is an error.
func (r *reading) addFile(path, text string) error {
	assigned := map[string]assignment{}
	var broken []syntax.Line
	for _, line := range syntax.Lines(text) {
		source := Source{Kind: FromFile, Name: path, Line: line.Number}
		if slices.ContainsFunc(line.Later, isKey) {
			return fault.Invalidf("%v: %w", source, errNotFirst)
		}
		ours := isKey(line.Name)
		earlier, repeated := assigned[line.Name]
		switch {
		case line.Err != nil && ours:
			return fault.Invalidf("%v: %w", source, line.Err)
		case line.Err != nil:
			broken = append(broken, line)
		case line.Name == string(param.ConfFile):
			r.warn("%s (%v) is ignored: one configuration file cannot name another", line.Name, source)
		case r.byName[line.Name] == nil:
			if ours || r.meantAsKey(line.Name) {
				r.warnUnknown(line.Name, source)
			}
		default:
			if repeated && earlier.text != line.Text {
				r.warn("%s (%v) overrides line %d of the same file", line.Name, source, earlier.source.Line)
			}
			assigned[line.Name] = assignment{line.Text, source, line.CheckLiteral(&r.byName[line.Name].Definition)}
		}
		for _, name := range line.Later {
			assigned[name] = assignment{source: source, err: errNotFirst}
		}
	}
	if len(broken) > 0 {
		r.warn("%s:%d: %v; lines ignored in this file: %d", path, broken[0].Number, broken[0].Err, len(broken))
	}
	r.files = append(r.files, func(name string) assignment { return assigned[name] })
	return nil
}

func isKey(name string) bool { return strings.HasPrefix(name, keyPrefix) }

// errNotFirst is why a variable that follows other text on its line is not read.
var errNotFirst = errors.New("two variables are set, or a command sets one; give each a line of the form KEY=VALUE")

// meantAsKey reports whether name is a key without its prefix, or differs from a key by one letter.
// A name that differs more may well be another program's variable.
func (r *registry) meantAsKey(name string) bool {
	return slices.ContainsFunc(r.params, func(p *parameter) bool {
		return p.Key == keyPrefix+name || len(name) <= len(p.Key)+1 && distance(name, p.Key) == 1
	})
}
