package emit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func dtypeFile(s *spec.Spec) *jen.File {
	f := newFile("dtype", "spec/dtype.cue", "Package dtype lists the element types and the reductions over them.")

	var elements, narrow []jen.Code
	reducible := []jen.Code{jen.Op("~").Int(), jen.Op("~").Uint()}
	for _, d := range s.DTypes {
		if d.IsReal() {
			elements = append(elements, jen.Id(d.Element))
		}
		if d.IsNarrowFloat() {
			narrow = append(narrow, jen.Id(d.Element))
			f.Commentf("%s holds the bits of one %s.", d.Element, d.Description)
			f.Type().Id(d.Element).Id(fmt.Sprint("uint", d.Size*8))
		} else {
			reducible = append(reducible, jen.Op("~").Id(d.Element))
		}
	}
	f.Comment("Reducible is the types that have reductions, and the types that are derived from them.")
	f.Type().Id("Reducible").Interface(jen.Union(reducible...))
	f.Comment("Element is exactly the integers and floats of a fixed size.")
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
	types.method("IsInteger", "reports whether t is a signed or an unsigned integer", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsInteger()) })
	types.method("IsComplex", "reports whether t is a pair of floats", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsComplex()) })
	types.method("Part", "returns the type of a complex type's two parts, and any other type itself", jen.Id("Type"), jen.Id("t"), func(i int) jen.Code {
		if d := s.DTypes[i]; d.IsComplex() {
			return jen.Id(spec.Find(s.DTypes, d.Part).GoName)
		}
		return jen.Id("t")
	})
	types.method("IsFloat", "reports whether t is a float of any width", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsFloat()) })
	types.method("IsNarrowFloat", "reports whether t accumulates in float32", jen.Bool(), jen.False(),
		func(i int) jen.Code { return jen.Lit(s.DTypes[i].IsNarrowFloat()) })

	typeOf(f, s.DTypes)

	ops := enum{f, "Op", spec.Members(s.Ops)}
	ops.declare("a reduction")
	f.Comment("accepted has a bit for each Type that an Op is defined on.")
	f.Var().Id("accepted").Op("=").Index(jen.Op("...")).Uint32().ValuesFunc(func(g *jen.Group) {
		for _, op := range s.Ops {
			var bits []jen.Code
			for _, d := range s.DTypes {
				if op.Accepts(d) {
					bits = append(bits, jen.Lit(1).Op("<<").Id(d.GoName))
				}
			}
			g.Line().Id(op.GoName).Op(":").Union(bits...)
		}
		g.Line()
	})
	f.Comment("Accepts reports whether o is defined on t.")
	f.Func().Params(jen.Id("o").Id("Op")).Id("Accepts").Params(jen.Id("t").Id("Type")).Bool().Block(
		jen.Return(jen.Int().Call(jen.Id("o")).Op("<").Len(jen.Id("accepted")).Op("&&").
			Id("accepted").Index(jen.Id("o")).Op(">>").Id("t").Op("&").Lit(1).Op("!=").Lit(0)),
	)
	return f
}

// typeOf declares the functions that find a Go type's Type. The compiler makes a copy of them for each underlying type,
// and keeps only the case for its size. A few comparisons are left, which cost less than a type switch.
func typeOf(f *jen.File, types []spec.DType) {
	bySize := map[int][]jen.Code{}
	add := func(element string, d spec.DType) {
		assertion := jen.List(jen.Id("_"), jen.Id("is")).Op(":=").Id("pointer").Assert(jen.Op("*").Id(element))
		bySize[d.Size] = append(bySize[d.Size], jen.If(assertion, jen.Id("is")).Block(jen.Return(jen.Id(d.GoName), jen.True())))
	}
	for _, d := range types {
		add(d.Element, d)
		if d.IsInteger() && d.Size >= 4 {
			add(strings.TrimRight(d.Element, "0123456789"), d)
		}
	}
	f.Comment("Lookup returns the Type of T, if T is exactly the Go type of one. int and uint have the Type of their size.")
	f.Func().Id("Lookup").Types(jen.Id("T").Any()).Params().Params(jen.Id("Type"), jen.Bool()).Block(
		jen.Var().Id("element").Op("*").Id("T"),
		jen.Id("pointer").Op(":=").Any().Call(jen.Id("element")),
		jen.Switch(jen.Qual("unsafe", "Sizeof").Call(jen.Op("*").Id("element"))).BlockFunc(func(g *jen.Group) {
			for _, size := range slices.Sorted(maps.Keys(bySize)) {
				g.Case(jen.Lit(size)).Block(bySize[size]...)
			}
		}),
		jen.Return(jen.Lit(0), jen.False()),
	)
	f.Comment("Of returns the Type of T.")
	f.Func().Id("Of").Types(jen.Id("T").Id("Element")).Params().Id("Type").Block(
		jen.List(jen.Id("t"), jen.Id("_")).Op(":=").Id("Lookup").Types(jen.Id("T")).Call(),
		jen.Return(jen.Id("t")),
	)
}
