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
			if p.Replacement != "" {
				g.Commentf("Deprecated: use %s.", spec.Find(s.Params, p.Replacement).GoName)
			}
			g.Id(p.GoName).Id("Key").Types(goType(spec.Find(s.ParamTypes, p.Type).GoType)).Op("=").Lit(p.Name).Comment(p.Description)
		}
	})

	var parts []field
	for _, t := range s.Timeouts {
		parts = append(parts, field{t.GoName, "time.Duration", t.Description})
	}
	declareStruct(f, "Timeouts", "the value of Timeout", parts...)
	f.Comment("Selection holds the choices that are allowed for each collective. It is nil when unset.")
	f.Type().Id("Selection").Map(jen.Qual(generatedPath+"tuning", "Collective")).Index().String()
	declareStruct(f, "Case", "what an entry of a Table is for: a collective, on a communicator of so many ranks and hosts",
		field{"Collective", "tuning.Collective", "the kind of call"}, field{"Ranks", "int", "in all"}, field{"Hosts", "int", "that they are on"})
	declareStruct(f, "Rung", "a choice for a range of sizes",
		field{"From", "int64", "the least bytes in a buffer or, of a collective on blocks, in a block"}, field{"Name", "string", "one of the parameter's Choices, or empty for auto"})
	f.Comment("Table holds choices in ascending order of size, from 0.")
	f.Type().Id("Table").Map(jen.Id("Case")).Index().Id("Rung")
	return f
}

func definitionFile(s *spec.Spec) *jen.File {
	f := newFile("param", "spec/params.cue and spec/paramtypes.cue")
	declareStruct(f, "Definition", "what the spec says of a parameter. Values are text, and \"\" means none",
		field{"Key", "string", "the variable's name"},
		field{"Type", "Type", "the type of its value"},
		field{"Parser", "Parser", "narrows what the type accepts"},
		field{"Flags", "Flag", "all its flags together"},
		field{"Default", "string", "the value when no source gives one"},
		field{"Min", "string", "the least value"},
		field{"Max", "string", "the greatest value"},
		field{"Choices", "[]string", "the names that a value is made of"},
		field{"Synonyms", "map[string]string", "other spellings of a whole value, in lower case"},
		field{"Aliases", "[]Alias", "tried in order, after Key"},
		field{"Replacement", "string", "the key to use instead of a deprecated one"},
		field{"Accepted", "string", "the values that it takes, in words"},
		field{"Description", "string", "what it does"})
	declareStruct(f, "Alias", "another library's variable that means the same as a parameter",
		field{"Name", "string", "the variable's name"},
		field{"Library", "string", "the one that it belongs to, which GOCCL_ALIASES must list"},
		field{"Unit", "string", "the unit of a bare number, if it is not the type's own"},
		field{"Prefix", "string", "goes before the value, to put it in the parameter's syntax"})

	var definitions []jen.Code
	for _, p := range s.Params {
		definitions = append(definitions, definition(s, p))
	}
	f.Comment("Definitions returns every parameter, private ones too.")
	f.Func().Id("Definitions").Params().Index().Id("Definition").Block(
		jen.Return(jen.Index().Id("Definition").Add(lines(definitions...))))

	types := enum{f, "Type", spec.Members(s.ParamTypes)}
	types.declare("the type of a parameter")
	types.method("Zero", "returns the value of an unset parameter without a default", jen.Any(), jen.Nil(),
		func(i int) jen.Code { return jen.Op("*").New(goType(s.ParamTypes[i].GoType)) })
	enum{f, "Parser", spec.Members(s.Parsers)}.declare("a rule that narrows what a type accepts")
	enum{f, "Flag", s.ParamFlags}.declareAs(jen.Uint32(), "a property of a parameter, as one bit")
	return f
}

func definition(s *spec.Spec, p spec.Param) jen.Code {
	var flags, synonyms, aliases jen.Code
	for _, flag := range s.FlagsOf(p) {
		if flags == nil {
			flags = jen.Id(flag.GoName)
		} else {
			flags = jen.Add(flags).Op("|").Id(flag.GoName)
		}
	}
	if len(p.Synonyms) > 0 {
		pairs := jen.Dict{}
		for synonym, value := range p.Synonyms {
			pairs[jen.Lit(synonym)] = jen.Lit(value)
		}
		synonyms = jen.Map(jen.String()).String().Values(pairs)
	}
	if len(p.Aliases) > 0 {
		aliases = jen.Index().Id("Alias").ValuesFunc(func(g *jen.Group) {
			for _, a := range p.Aliases {
				g.Add(alias(a))
			}
		})
	}
	return literal(
		"Key", p.Name,
		"Type", jen.Id(spec.Find(s.ParamTypes, p.Type).GoName),
		"Parser", jen.Id(spec.Find(s.Parsers, p.Parser).GoName),
		"Flags", flags,
		"Default", p.Default, "Min", p.Min, "Max", p.Max,
		"Choices", p.Choices, "Synonyms", synonyms, "Aliases", aliases,
		"Replacement", p.Replacement, "Accepted", s.Accepted(p), "Description", p.Description)
}

func alias(a spec.Alias) jen.Code {
	return jen.Values(fields("Name", a.Name, "Library", a.Library, "Unit", a.Unit, "Prefix", a.Prefix)...)
}

func launcherFile(s *spec.Spec) *jen.File {
	f := newFile("param", "spec/launchers.cue")
	declareStruct(f, "Launcher", "a program that starts ranks. The strings after Name are the names of its variables, or \"\" if it has none",
		field{"Name", "string", "as users read it"},
		field{"Markers", "[]string", "if any, one must be set for the others to count"},
		field{"Rank", "string", "this process's rank"},
		field{"Size", "[]string", "the number of ranks, in the first that is set"},
		field{"LocalRank", "string", "the rank among those on this host"},
		field{"LocalSize", "string", "the number of ranks on this host"},
		field{"Node", "string", "if given, this host's index in LocalSize, a list such as 2(x3),1"},
		field{"OtherSizes", "[]string", "if above 1, they show that there are several ranks"},
		field{"OtherRanks", "[]string", "if above 0, they show the same"},
		field{"Nested", "string", "set by the launcher if it is itself one of several processes of another"},
		field{"RestartCount", "string", "how often the launcher has replaced this process's rank"},
		field{"EndedKey", "string", "followed by a rank, the key in PyTorch's store for its final exit status"},
		field{"PyTorchVariables", "[]string", "those of torchrun's variables that the launcher sets too"},
		field{"ID", "[]string", "together they tell a job from others and from its restarts"},
		field{"Socket", "string", "if given, a descriptor whose peer is the launcher's process on this host"},
		field{"Optional", "bool", "Rank counts only if a size is given, or GOCCL_COMM_ID"},
		field{"RankTable", "bool", "a rank table takes the place of GOCCL_COMM_ID in that"},
		field{"JobName", "[]string", "together they tell a job from others, alike on all its hosts"},
		field{"PerPod", "string", "if above 1 without LocalRank, Rank counts pods while Size counts processes"},
		field{"Daemons", "bool", "if it set LocalRank, a scheduler's step holds its daemons and not the ranks"},
		field{"Host", "string", "rank 0's host"},
		field{"StepHosts", "string", "the step's hosts, as a list such as n[08-10],login"},
		field{"JobHosts", "string", "the allocation's hosts, likewise"},
		field{"Allocation", "string", "tells the allocation from others"},
		field{"Port", "string", "the launcher's own port; the rendezvous has the next"},
		field{"FirstPort", "int", "without Port, the least port that a job's name can pick"},
		field{"LastPort", "int", "and the greatest"})
	var launchers []jen.Code
	for _, l := range s.Launchers {
		var pytorch []string
		for _, v := range l.PyTorchVariables {
			pytorch = append(pytorch, v.Name)
		}
		launchers = append(launchers, literal("Name", l.Name, "Markers", l.Markers, "Rank", l.Rank, "Size", l.Size,
			"LocalRank", l.LocalRank, "LocalSize", l.LocalSize, "Node", l.Node, "ID", l.ID, "Socket", l.Socket,
			"OtherSizes", l.OtherSizes, "OtherRanks", l.OtherRanks, "Nested", l.Nested,
			"RestartCount", l.RestartCount, "EndedKey", l.EndedKey, "PyTorchVariables", pytorch,
			"Optional", l.Optional, "RankTable", l.RankTable, "JobName", l.JobName, "PerPod", l.PerPod, "Daemons", l.Daemons,
			"Host", l.Host, "StepHosts", l.StepHosts, "JobHosts", l.JobHosts, "Allocation", l.Allocation,
			"Port", l.Port, "FirstPort", l.FirstPort, "LastPort", l.LastPort))
	}
	f.Comment("Launchers returns the launchers in the order to try them: they nest, and the innermost is first.")
	f.Func().Id("Launchers").Params().Index().Id("Launcher").Block(
		jen.Return(jen.Index().Id("Launcher").Add(lines(launchers...))))
	return f
}
