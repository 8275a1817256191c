package emit

import (
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

// enum emits a Go type for a list of spec members. Its switches have no
// default: a value outside the enumeration reaches the statement after them.
type enum struct {
	file    *jen.File
	name    string // of the Go type
	members []spec.Member
}

func (e enum) receiver() string { return strings.ToLower(e.name[:1]) }

// declare emits the type, its constants, the list of them, String and Parse.
func (e enum) declare(doc string) { e.declareAs(jen.Uint8(), doc) }

// declareAs is declare with another underlying type.
func (e enum) declareAs(underlying jen.Code, doc string) {
	f := e.file
	f.Commentf("%s is %s.", e.name, doc)
	f.Type().Id(e.name).Add(underlying)
	f.Commentf("The values of %s. Their numbers never change.", e.name)
	f.Const().DefsFunc(func(g *jen.Group) {
		for _, m := range e.members {
			g.Id(m.GoName).Id(e.name).Op("=").Lit(m.Number).Comment(m.Description)
		}
	})

	plural := e.name + "s"
	if stem, ok := strings.CutSuffix(e.name, "y"); ok {
		plural = stem + "ies"
	}
	f.Commentf("%s returns every %s.", plural, e.name)
	f.Func().Id(plural).Params().Index().Id(e.name).Block(
		jen.Return(jen.Index().Id(e.name).ValuesFunc(func(g *jen.Group) {
			for _, m := range e.members {
				g.Id(m.GoName)
			}
		})),
	)

	unknown := jen.Lit(e.name+"(").Op("+").Qual("strconv", "Itoa").Call(jen.Int().Call(jen.Id(e.receiver()))).Op("+").Lit(")")
	e.method("String", "returns the name that users read and write", jen.String(), unknown, func(i int) jen.Code {
		return jen.Lit(e.members[i].Name)
	})

	f.Commentf("Parse%s finds the %s with the given name or alias, in any case.", e.name, e.name)
	f.Func().Id("Parse"+e.name).Params(jen.Id("name").String()).Params(jen.Id(e.name), jen.Bool()).Block(
		jen.Switch(jen.Qual("strings", "ToLower").Call(jen.Id("name"))).BlockFunc(func(g *jen.Group) {
			for _, m := range e.members {
				g.CaseFunc(func(g *jen.Group) {
					for _, spelling := range append([]string{m.Name}, m.Aliases...) {
						g.Lit(strings.ToLower(spelling))
					}
				}).Block(jen.Return(jen.Id(m.GoName), jen.True()))
			}
		}),
		jen.Return(jen.Lit(0), jen.False()),
	)
}

// method emits a method that returns value(i) for member i, and unknown for
// anything else. Consecutive members with equal values share a case.
func (e enum) method(name, doc string, result, unknown jen.Code, value func(i int) jen.Code, params ...jen.Code) {
	text := func(i int) string { return jen.Id("_").Op("=").Add(value(i)).GoString() }
	e.file.Commentf("%s %s.", name, doc)
	e.file.Func().Params(jen.Id(e.receiver()).Id(e.name)).Id(name).Params(params...).Add(result).Block(
		jen.Switch(jen.Id(e.receiver())).BlockFunc(func(g *jen.Group) {
			var labels []jen.Code
			for i, m := range e.members {
				labels = append(labels, jen.Id(m.GoName))
				if i+1 == len(e.members) || text(i) != text(i+1) {
					g.Case(labels...).Block(jen.Return(value(i)))
					labels = nil
				}
			}
		}),
		jen.Return(unknown),
	)
}
