package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func paramFile(s *spec.Spec) *jen.File {
	f := newFile("param", "spec/params.cue", "Package param lists goccl's parameters. Package config reads their values.")

	f.Comment("Key is the name of a parameter whose value is a T.")
	f.Type().Id("Key").Types(jen.Id("T").Any()).String()
	f.Comment("The parameters.")
	f.Const().DefsFunc(func(g *jen.Group) {
		for _, p := range s.Params {
			g.Id(p.GoName).Id("Key").Types(valueType(p)).Op("=").Lit(p.Name).Comment(p.Description)
		}
	})

	f.Comment("Timeouts is the value of Timeout.")
	f.Type().Id("Timeouts").StructFunc(func(g *jen.Group) {
		for _, t := range s.Timeouts {
			g.Id(t.GoName).Qual("time", "Duration").Comment(t.Description)
		}
	})
	f.Comment("Selection holds the choices that are allowed for each collective. It is nil when unset.")
	f.Type().Id("Selection").Map(jen.Qual(generatedPath+"tuning", "Collective")).Index().String()
	return f
}

func valueType(p spec.Param) jen.Code {
	switch p.Type {
	case "duration":
		return jen.Qual("time", "Duration")
	case "size":
		return jen.Int64()
	case "enum":
		return jen.String()
	case "timeouts":
		return jen.Id("Timeouts")
	case "selection":
		return jen.Id("Selection")
	}
	return jen.Id(p.Type)
}
