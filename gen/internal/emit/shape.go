package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

// blocksConstants maps the spec's buffer lengths to their names in Go.
var blocksConstants = map[string]string{"none": "NoBlock", "one": "OneBlock", "per-rank": "BlockPerRank"}

// shapeFlags are the yes-or-no properties of a collective. Each becomes a field of the table and a method.
var shapeFlags = []struct {
	field, method, doc string
	of                 func(spec.Collective) bool
}{
	{"hasRoot", "HasRoot", "the call names one rank as its root",
		func(c spec.Collective) bool { return c.HasRoot }},
	{"reduces", "Reduces", "the call combines elements with an op",
		func(c spec.Collective) bool { return c.Reduces }},
	{"scan", "IsScan", "a rank's result combines the inputs of no rank after it",
		func(c spec.Collective) bool { return c.Scan }},
	{"oneWay", "IsOneWay", "a rank may finish the collective before others have entered it",
		func(c spec.Collective) bool { return c.OneWay }},
	{"sameResult", "HasSameResult", "dst holds the same data on every rank afterwards",
		func(c spec.Collective) bool { return c.SameResult }},
	{"hasVVariant", "HasVVariant", "there is also a form in which each rank's block has its own count",
		func(c spec.Collective) bool { return c.HasVVariant }},
	{"pointToPoint", "IsPointToPoint", "the call names one peer, and no other rank takes part",
		func(c spec.Collective) bool { return c.PointToPoint }},
}

// shapeFile declares the methods that describe each collective's arguments.
// Each is one read of a table, which the compiler inlines.
func shapeFile(s *spec.Spec) *jen.File {
	f := newFile("tuning", "spec/collectives.cue")
	declareBlocks(f)
	declareShapes(f, s)

	receiver := jen.Id("c").Id("Collective")
	row := func() *jen.Statement { return jen.Id("shapes").Index(jen.Id("c")) }
	for _, flag := range shapeFlags {
		f.Commentf("%s reports whether %s.", flag.method, flag.doc)
		f.Func().Params(receiver).Id(flag.method).Params().Bool().Block(jen.Return(row().Dot(flag.field)))
	}
	for _, buffer := range []struct{ field, method, verb string }{
		{"src", "SrcBlocks", "sends from"},
		{"dst", "DstBlocks", "receives into"},
	} {
		f.Commentf("%s returns the length of the buffer that a rank %s.", buffer.method, buffer.verb)
		f.Comment("If the collective has no root, atRoot makes no difference.")
		f.Func().Params(receiver).Id(buffer.method).Params(jen.Id("atRoot").Bool()).Id("Blocks").Block(
			jen.If(jen.Id("atRoot")).Block(jen.Return(row().Dot(buffer.field))),
			jen.Return(row().Dot(buffer.field+"Elsewhere")),
		)
	}
	return f
}

func declareBlocks(f *jen.File) {
	f.Comment("Blocks is the length of a call's buffer, in blocks of the call's count.")
	f.Type().Id("Blocks").Uint8()
	f.Comment("The values of Blocks.")
	f.Const().Defs(
		jen.Id("NoBlock").Id("Blocks").Op("=").Iota().Comment("the rank does not use the buffer"),
		jen.Id("OneBlock").Comment("count elements"),
		jen.Id("BlockPerRank").Comment("count elements for each rank, in rank order"),
	)
	f.Comment("Elements returns the buffer's length in a call of the given count on so many ranks.")
	f.Func().Params(jen.Id("b").Id("Blocks")).Id("Elements").Params(jen.Id("count"), jen.Id("ranks").Int()).Int().Block(
		jen.If(jen.Id("b").Op("==").Id("BlockPerRank")).Block(jen.Return(jen.Id("count").Op("*").Id("ranks"))),
		jen.Return(jen.Id("count").Op("*").Int().Call(jen.Id("b"))),
	)
}

func declareShapes(f *jen.File, s *spec.Spec) {
	f.Type().Id("shape").StructFunc(func(g *jen.Group) {
		g.List(jen.Id("src"), jen.Id("srcElsewhere"), jen.Id("dst"), jen.Id("dstElsewhere")).Id("Blocks")
		for _, flag := range shapeFlags {
			g.Id(flag.field).Bool()
		}
	})
	blocks := func(name string) jen.Code { return jen.Id(blocksConstants[name]) }
	var rows []jen.Code
	for _, c := range s.Collectives {
		pairs := []any{
			"src", blocks(c.Src.Blocks), "srcElsewhere", blocks(c.Src.Elsewhere),
			"dst", blocks(c.Dst.Blocks), "dstElsewhere", blocks(c.Dst.Elsewhere),
		}
		for _, flag := range shapeFlags {
			pairs = append(pairs, flag.field, flag.of(c))
		}
		rows = append(rows, jen.Id(c.GoName).Op(":").Values(fields(pairs...)...))
	}
	f.Comment("shapes has a row for every value of a Collective, so a read needs no bounds check.")
	f.Var().Id("shapes").Op("=").Index(jen.Lit(256)).Id("shape").Add(lines(rows...))
}
