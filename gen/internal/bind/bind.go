// Package bind turns the spec into the headers and tables of the C and Python bindings.
package bind

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"strconv"
	"strings"
	"text/template"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

//go:embed *.tmpl
var sources embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"header":     func() string { return output.Header("spec/") },
	"quote":      strconv.Quote,
	"version":    func(s *spec.Spec) spec.Version { return spec.Find(s.Versions, "goccl") },
	"cError":     func(e spec.Error) string { return "goccl" + cmp.Or(e.CName, e.GoName) },
	"cType":      func(name string) string { return "goccl" + strings.ToUpper(name[:1]) + name[1:] },
	"unprefixed": func(name string) string { return strings.TrimPrefix(name, "GOCCL_") },
	"prototypes": prototypes,
	"macro":      macro,
	"ctypes":     ctypes,
	"dataCalls":  dataCalls,
	"arguments":  arguments,
	"constant":   func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) },
}).ParseFS(sources, "*.tmpl"))

// Files adds the bindings' generated files to files.
func Files(s *spec.Spec, files output.Files) error {
	for name, dir := range map[string]string{
		"collectives.h":  "bindings/c/",
		"goccl.h":        "bindings/c/",
		"python.h":       "bindings/c/",
		"_signatures.py": "bindings/python/src/goccl/",
		"goccl_spec.h":   "bindings/c/",
		"messages.c":     "bindings/c/",
		"functions.h":    "bindings/python/native/",
		"functions.c":    "bindings/python/native/",
		"_native.pyi":    "bindings/python/src/goccl/",
		"_spec.py":       "bindings/python/src/goccl/",
	} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name+".tmpl", s); err != nil {
			return fmt.Errorf("rendering %s: %w", name, err)
		}
		files[dir+name] = text.Bytes()
	}
	return nil
}
