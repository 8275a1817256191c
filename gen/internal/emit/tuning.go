package emit

import (
	"strconv"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func tuningFile(s *spec.Spec) *jen.File {
	f := newFile("tuning", "spec/",
		"Package tuning lists the ways to run a collective, and the constants that choose",
		"among them. It serves goccl's own packages. It is not part of the API that is",
		"promised to users, and any release may change it.")
	enum{f, "Tier", s.Tiers}.declare("an instruction set that kernels are built for")
	enum{f, "Protocol", s.Protocols}.declare("a way to pass one message over a link")
	enum{f, "Algorithm", s.Algorithms}.declare("a pattern of messages that carries out a collective")
	collectives := enum{f, "Collective", spec.Members(s.Collectives)}
	collectives.declare("a kind of call on a communicator")
	collectives.method("Algorithms", "returns those that can carry it out, or nil if there is no choice to make", jen.Index().Id("Algorithm"), jen.Nil(),
		func(i int) jen.Code { return algorithmList(s, s.Collectives[i].By) })

	links := enum{f, "Link", spec.Members(s.Links)}
	links.declare("a class of path between two ranks")
	links.method("Latency", "returns the time that an empty message takes, one way", jen.Qual("time", "Duration"), jen.Lit(0),
		func(i int) jen.Code { return number(s.Links[i].Latency.Value) })
	links.method("Bandwidth", "returns bytes per second", jen.Int64(), jen.Lit(0),
		func(i int) jen.Code { return number(s.Links[i].Bandwidth.Value) })
	links.method("Chunk", "returns the most bytes that one message carries", jen.Int(), jen.Lit(0),
		func(i int) jen.Code { return number(s.Links[i].Chunk.Value) })
	linkProtocol(f, s)
	return f
}

func algorithmList(s *spec.Spec, names []string) jen.Code {
	if len(names) == 0 {
		return jen.Nil()
	}
	return jen.Index().Id("Algorithm").ValuesFunc(func(g *jen.Group) {
		for _, name := range names {
			g.Id(spec.Find(s.Algorithms, name).GoName)
		}
	})
}

func linkProtocol(f *jen.File, s *spec.Spec) {
	f.Comment("Protocol returns the protocol for a call of the given size, and false for an unknown link.")
	f.Func().Params(jen.Id("l").Id("Link")).Id("Protocol").Params(jen.Id("bytes").Int64()).Params(jen.Id("Protocol"), jen.Bool()).Block(
		jen.Switch(jen.Id("l")).BlockFunc(func(g *jen.Group) {
			for _, l := range s.Links {
				g.Case(jen.Id(l.GoName)).BlockFunc(func(g *jen.Group) {
					for _, r := range l.Ranges {
						found := jen.Return(jen.Id(spec.Find(s.Protocols, r.Protocol).GoName), jen.True())
						if r.Below != 0 {
							found = jen.If(jen.Id("bytes").Op("<").Add(number(r.Below))).Block(found)
						}
						g.Add(found)
					}
				})
			}
		}),
		jen.Return(jen.Lit(0), jen.False()),
	)
}

// number is an untyped constant, which jen.Lit does not give for an int64.
func number(n int64) jen.Code { return jen.Id(strconv.FormatInt(n, 10)) }
