package asm

import (
	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

const (
	source     = "spec/dtype.cue"
	dtypePath  = "github.com/goccl/goccl/generated/dtype"
	tuningPath = "github.com/goccl/goccl/generated/tuning"
)

func newFile() *jen.File {
	f := jen.NewFile("kernels")
	f.HeaderComment(output.Header(source))
	f.ImportName(dtypePath, "dtype")
	f.ImportName(tuningPath, "tuning")
	return f
}

func tierParam() jen.Code { return jen.Id("tier").Qual(tuningPath, "Tier") }
func typeParam() jen.Code { return jen.Id("t").Qual(dtypePath, "Type") }
func opParam() jen.Code   { return jen.Id("op").Qual(dtypePath, "Op") }

// typesFile ties each element type to its reference and its format.
func typesFile(s *spec.Spec) *jen.File {
	f := newFile()
	f.Comment("One more than the highest number in each enumeration.")
	f.Const().Defs(
		jen.Id("tierLimit").Op("=").Lit(limit(s.Tiers)),
		jen.Id("typeLimit").Op("=").Lit(limit(spec.Members(s.DTypes))),
		jen.Id("opLimit").Op("=").Lit(limit(spec.Members(s.Ops))),
	)

	var references, formats []jen.Code
	for _, d := range s.DTypes {
		reference := jen.Id("integerReference").Types(jen.Id(d.Element))
		switch {
		case d.IsNarrowFloat():
			reference = jen.Id("narrowReference").Types(jen.Qual(dtypePath, d.Element))
			formats = append(formats, jen.Case(jen.Qual(dtypePath, d.GoName)).Block(jen.Return(
				jen.Id("newFormat").Call(jen.Lit(d.Format.ExponentBits), jen.Lit(d.Format.MantissaBits), jen.Lit(d.Format.Infinities)))))
		case d.IsFloat():
			reference = jen.Id("floatReference").Types(jen.Id(d.Element))
		case d.IsComplex():
			reference = jen.Id("complexReference").Types(jen.Id(spec.Find(s.DTypes, d.Part).Element))
		case !d.IsReal():
			reference = jen.Id("boolReference")
		}
		references = append(references, jen.Case(jen.Qual(dtypePath, d.GoName)).Block(jen.Return(reference.Call(jen.Id("op")))))
	}
	f.Func().Id("reduceReference").Params(typeParam(), opParam()).Id("routine").Block(
		jen.Switch(jen.Id("t")).Block(references...),
		jen.Return(jen.Nil()),
	).Line()
	f.Func().Id("formatOf").Params(typeParam()).Id("format").Block(
		jen.Switch(jen.Id("t")).Block(formats...),
		jen.Return(jen.Id("format").Values()),
	)
	return f
}

func limit(members []spec.Member) int {
	n := 0
	for _, m := range members {
		n = max(n, m.Number+1)
	}
	return n
}

// routinesFile declares the assembly of the given tiers and the functions that
// find it, which return nil where there is none.
func routinesFile(routines []*routine, tiers []string) *jen.File {
	f := newFile()
	f.HeaderComment("//go:build !purego")
	lookUp := func(j job, params ...jen.Code) {
		var cases []jen.Code
		for _, tier := range tiers {
			cases = append(cases, jen.Case(jen.Qual(tuningPath, tier)).Block(findRoutine(routines, j, tier)))
		}
		f.Func().Id(string(j)+"Assembly").Params(params...).Id("routine").Block(
			jen.Switch(jen.Id("tier")).Block(cases...),
			jen.Return(jen.Nil()),
		).Line()
	}
	lookUp(reduce, tierParam(), typeParam(), opParam())
	lookUp(copier, tierParam())
	lookUp(widen, tierParam(), typeParam())
	lookUp(narrow, tierParam(), typeParam())
	lookUp(weigh, tierParam(), typeParam())
	for _, tier := range tiers {
		for _, r := range routines {
			f.Func().Id(r.name+tier).Params(jen.Id("a").Op("*").Id("Args"), jen.List(jen.Id("from"), jen.Id("to")).Int())
		}
	}
	return f
}

// findRoutine returns the statement that picks among one tier's routines for j.
func findRoutine(routines []*routine, j job, tier string) jen.Code {
	var ops []string
	cases := map[string][]jen.Code{}
	for _, r := range routines {
		if r.job != j {
			continue
		}
		if j == copier {
			return jen.Return(jen.Id(r.name + tier))
		}
		var served []jen.Code
		for _, d := range r.serves {
			served = append(served, jen.Qual(dtypePath, d.GoName))
		}
		if cases[r.op.GoName] == nil {
			ops = append(ops, r.op.GoName)
		}
		cases[r.op.GoName] = append(cases[r.op.GoName], jen.Case(served...).Block(jen.Return(jen.Id(r.name+tier))))
	}
	if j != reduce {
		return jen.Switch(jen.Id("t")).Block(cases[""]...)
	}
	return jen.Switch(jen.Id("op")).BlockFunc(func(g *jen.Group) {
		for _, op := range ops {
			g.Case(jen.Qual(dtypePath, op)).Block(jen.Switch(jen.Id("t")).Block(cases[op]...))
		}
	})
}
