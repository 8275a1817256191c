package emit

import (
	"fmt"
	"slices"
	"strings"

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

	typeOf(f, s.DTypes)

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

// typeOf declares the function Of. A type switch on a type parameter is decided at run time, and costs a small call
// several nanoseconds. So it is left to the types that share an underlying type with a narrow float.
func typeOf(f *jen.File, types []spec.DType) {
	var byTraits, byName []jen.Code
	for _, d := range types {
		isUnsigned := d.IsNarrowFloat() || strings.HasPrefix(d.Element, "uint")
		hasSize := func(other spec.DType) bool { return other.IsNarrowFloat() && other.Size == d.Size }
		result := jen.Id("t").Op("=").Id(d.GoName)
		if isUnsigned && slices.ContainsFunc(types, hasSize) {
			byName = append(byName, jen.Case(jen.Op("*").Id(d.Element)).Block(result))
			continue
		}
		kind := jen.Op("-").Id("one").Op("<").Lit(0)
		if d.IsFloat() {
			kind = jen.Id("one").Op("/").Lit(2).Op("!=").Lit(0)
		} else if isUnsigned {
			kind = jen.Op("-").Id("one").Op(">").Lit(0)
		} else {
			kind = kind.Op("&&").Id("one").Op("/").Lit(2).Op("==").Lit(0)
		}
		size := jen.Qual("unsafe", "Sizeof").Call(jen.Id("one")).Op("==").Lit(d.Size)
		byTraits = append(byTraits, jen.Case(size.Op("&&").Add(kind)).Block(result))
	}
	typeSwitch := jen.Switch(jen.Any().Call(jen.Parens(jen.Op("*").Id("T")).Call(jen.Nil())).Assert(jen.Type())).Block(byName...)

	f.Comment("Of returns the Type of T.")
	f.Func().Id("Of").Types(jen.Id("T").Id("Element")).Params().Params(jen.Id("t").Id("Type")).Block(
		jen.Comment("The compiler decides these cases, since it makes a copy of the function for each underlying type."),
		jen.Id("one").Op(":=").Id("T").Call(jen.Lit(1)),
		jen.Switch().Block(append(byTraits, jen.Default().Block(typeSwitch))...),
		jen.Return(jen.Id("t")),
	)
}
