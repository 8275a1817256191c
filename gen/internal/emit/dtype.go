package emit

import (
	"fmt"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func dtypeFile(s *spec.Spec) *jen.File {
	f := newFile("dtype", "spec/dtype.cue", "Package dtype lists the element types and the reductions over them.")

	var elements, narrow []jen.Code
	for _, d := range s.DTypes {
		elements = append(elements, jen.Id(d.Element))
		if d.IsNarrowFloat() {
			narrow = append(narrow, jen.Id(d.Element))
			f.Commentf("%s holds the bits of one %s.", d.Element, d.Description)
			f.Type().Id(d.Element).Id(fmt.Sprint("uint", d.Size*8))
		}
	}
	f.Comment("Element is exactly the types that collectives take. It leaves out types")
	f.Comment("derived from them, or another package's half float would be summed as integers.")
	f.Type().Id("Element").Interface(jen.Union(elements...))
	f.Comment("NarrowFloat is the floats that are stored as bit patterns and accumulate in float32.")
	f.Type().Id("NarrowFloat").Interface(jen.Union(narrow...))

	types := enum{f, "Type", spec.Members(s.DTypes)}
	types.declare("an element type")
	f.Comment("sizes has an entry for every value of a Type, so a read needs no bounds check.")
	f.Var().Id("sizes").Op("=").Index(jen.Lit(256)).Uint8().ValuesFunc(func(g *jen.Group) {
		for _, d := range s.DTypes {
			g.Id(d.GoName).Op(":").Lit(d.Size)
		}
	})
	f.Comment("Size returns the bytes in one element, or 0 for an unknown type.")
	f.Func().Params(jen.Id("t").Id("Type")).Id("Size").Params().Int().Block(jen.Return(jen.Int().Call(jen.Id("sizes").Index(jen.Id("t")))))
	types.method("IsFloat", "reports whether t is a float of any width", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsFloat()) })
	types.method("IsNarrowFloat", "reports whether t accumulates in float32", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsNarrowFloat()) })

	f.Comment("Of returns the Type of T.")
	f.Func().Id("Of").Types(jen.Id("T").Id("Element")).Params().Params(jen.Id("t").Id("Type")).Block(
		jen.Switch(jen.Any().Call(jen.Parens(jen.Op("*").Id("T")).Call(jen.Nil())).Assert(jen.Type())).BlockFunc(func(g *jen.Group) {
			for _, d := range s.DTypes {
				g.Case(jen.Op("*").Id(d.Element)).Block(jen.Id("t").Op("=").Id(d.GoName))
			}
		}),
		jen.Return(jen.Id("t")),
	)

	ops := enum{f, "Op", spec.Members(s.Ops)}
	ops.declare("a reduction")
	ops.method("Accepts", "reports whether o is defined on t", jen.Bool(), jen.False(), func(i int) jen.Code {
		known := jen.Id("t").Dot("Size").Call().Op("!=").Lit(0)
		if s.Ops[i].IntegersOnly {
			return known.Op("&&").Op("!").Id("t").Dot("IsFloat").Call()
		}
		return known
	}, jen.Id("t").Id("Type"))
	return f
}
