// Package emit turns the spec into Go packages: those under generated/, and the vendors' tables.
package emit

import (
	"fmt"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

const generatedPath = "github.com/goccl/goccl/generated/"

// Packages adds the Go packages, and the tables that test them, to files.
func Packages(s *spec.Spec, files output.Files) error {
	for path, file := range map[string]*jen.File{
		"generated/backend/backend.go":        backendFile(s),
		"testsuite/spectables/tables_test.go": tablesFile(s),
		"generated/dtype/dtype.go":            dtypeFile(s),
		"generated/errcode/errcode.go":        errcodeFile(s),
		"generated/param/param.go":            paramFile(s),
		"generated/param/definition.go":       definitionFile(s),
		"generated/param/launcher.go":         launcherFile(s),
		"generated/tuning/shape.go":           shapeFile(s),
		"generated/tuning/threshold.go":       thresholdFile(s),
		"generated/tuning/tuning.go":          tuningFile(s),
		"generated/version/version.go":        versionFile(s),
		"runtime/device/internal/abi/abi.go":  abiFile(s),
	} {
		if err := files.Render(path, file); err != nil {
			return err
		}
	}
	return addExamples(files)
}

func versionFile(s *spec.Spec) *jen.File {
	v := spec.Find(s.Versions, "goccl")
	f := newFile("version", "spec/version.cue", "Package version says which release of goccl this is.")
	f.Comment("Release is MAJOR.MINOR.PATCH.")
	f.Const().Id("Release").Op("=").Lit(fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch))
	return f
}

func newFile(name, source string, doc ...string) *jen.File {
	f := jen.NewFilePathName(generatedPath+name, name)
	f.HeaderComment(output.Header(source))
	for _, line := range doc {
		f.PackageComment(line)
	}
	return f
}

// field is one field of a generated struct.
type field struct{ name, goType, doc string }

func declareStruct(f *jen.File, name, doc string, fields ...field) {
	f.Commentf("%s is %s.", name, doc)
	f.Type().Id(name).StructFunc(func(g *jen.Group) {
		for _, field := range fields {
			g.Id(field.name).Add(goType(field.goType)).Comment(field.doc)
		}
	})
}

// goType is the type with the given spelling, which names no package but time and tuning.
func goType(name string) *jen.Statement {
	if name == "time.Duration" {
		return jen.Qual("time", "Duration")
	}
	if inner, found := strings.CutPrefix(name, "tuning."); found {
		return jen.Qual(generatedPath+"tuning", inner)
	}
	return jen.Id(name)
}

// literal is a struct literal without its type, one field a line.
func literal(pairs ...any) jen.Code { return lines(fields(pairs...)...) }

// fields takes pairs of a field's name and its value: a string, a list of
// strings, a bool, an int, or code. Empty values are left out.
func fields(pairs ...any) []jen.Code {
	var fields []jen.Code
	for i := 0; i < len(pairs); i += 2 {
		var value jen.Code
		switch v := pairs[i+1].(type) {
		case string:
			if v != "" {
				value = jen.Lit(v)
			}
		case []string:
			if len(v) > 0 {
				value = stringList(v)
			}
		case bool, int:
			if v != false && v != 0 {
				value = jen.Lit(v)
			}
		case jen.Code:
			value = v
		}
		if value != nil {
			fields = append(fields, jen.Id(pairs[i].(string)).Op(":").Add(value))
		}
	}
	return fields
}

// lines is a composite literal's braces, with one item a line.
func lines(items ...jen.Code) *jen.Statement {
	return jen.Custom(jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}, items...)
}

func stringList(items []string) jen.Code {
	return jen.Index().String().ValuesFunc(func(g *jen.Group) {
		for _, item := range items {
			g.Lit(item)
		}
	})
}
