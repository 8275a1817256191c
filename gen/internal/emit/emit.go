// Package emit turns the spec into the Go packages under generated/.
package emit

import (
	"bytes"
	"fmt"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

const generatedPath = "github.com/goccl/goccl/generated/"

// Packages adds the Go packages to files.
func Packages(s *spec.Spec, files output.Files) error {
	for path, file := range map[string]*jen.File{
		"generated/dtype/dtype.go":     dtypeFile(s),
		"generated/errcode/errcode.go": errcodeFile(s),
		"generated/param/param.go":     paramFile(s),
		"generated/tuning/tuning.go":   tuningFile(s),
	} {
		var text bytes.Buffer
		if err := file.Render(&text); err != nil {
			return fmt.Errorf("rendering %s: %w", path, err)
		}
		files[path] = text.Bytes()
	}
	return nil
}

func newFile(name, source string, doc ...string) *jen.File {
	f := jen.NewFilePathName(generatedPath+name, name)
	f.HeaderComment(output.Header(source))
	for _, line := range doc {
		f.PackageComment(line)
	}
	return f
}
