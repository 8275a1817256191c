package emit

import (
	"fmt"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func thresholdFile(s *spec.Spec) *jen.File {
	f := newFile("tuning", "spec/")
	f.Comment("Threshold is a built-in size, count or time.")
	f.Type().Id("Threshold").Int64()
	f.Comment("The thresholds.")
	f.Const().DefsFunc(func(g *jen.Group) {
		for _, t := range s.Thresholds {
			g.Commentf("%s, in %s: %s.", t.GoName, t.Unit, t.Description)
			g.Id(t.GoName).Id("Threshold").Op("=").Add(number(t.Value))
		}
	})

	receiver := jen.Id("t").Id("Threshold")
	f.Comment("Value returns the threshold in its own unit.")
	f.Func().Params(receiver).Id("Value").Params().Int64().Block(jen.Return(jen.Int64().Call(jen.Id("t"))))
	f.Comment("Duration returns a threshold that is a time.")
	f.Func().Params(receiver).Id("Duration").Params().Qual("time", "Duration").Block(
		jen.Return(jen.Qual("time", "Duration").Call(jen.Id("t"))),
	)

	f.Comment("MustAgree returns, by name, the built-in values that must be the same on all ranks")
	f.Comment("of a job. They decide which messages the ranks exchange, so init compares them.")
	f.Func().Id("MustAgree").Params().Map(jen.String()).String().Block(
		jen.Return(jen.Map(jen.String()).String().Values(agreedValues(s))),
	)
	return f
}

func agreedValues(s *spec.Spec) jen.Dict {
	values := jen.Dict{}
	for _, l := range s.Links {
		if l.MustAgree {
			values[jen.Lit("built-in link "+l.Name)] = jen.Lit(describeLink(l))
		}
	}
	for _, t := range s.Thresholds {
		if t.MustAgree {
			values[jen.Lit("built-in threshold "+t.Name)] = jen.Lit(fmt.Sprint(t.Value))
		}
	}
	return values
}

// describeLink returns a text that differs if any of the link's values does.
func describeLink(l spec.Link) string {
	parts := []string{fmt.Sprintf("latency %d, bandwidth %d, chunk %d", l.Latency.Value, l.Bandwidth.Value, l.Chunk.Value)}
	for _, r := range l.Ranges {
		parts = append(parts, fmt.Sprintf("%s from %d", r.Protocol, r.From))
	}
	return strings.Join(parts, ", ")
}
