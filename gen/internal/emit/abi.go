package emit

import (
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/spec"
)

func abiFile(s *spec.Spec) *jen.File {
	f := newFile("abi", "spec/vendors.cue", "Package abi describes the C interfaces of the vendors' libraries.")
	f.Comment("Function is a C function that a library may have. Unless noted, it returns a 32-bit result, 0 for success.")
	f.Type().Id("Function").Uint8()
	last := 0
	f.Comment("The functions, each with its arguments.")
	f.Const().DefsFunc(func(g *jen.Group) {
		for _, function := range s.Functions {
			g.Id(function.GoName).Id("Function").Op("=").Lit(function.Number).Comment(function.Description)
			last = max(last, function.Number)
		}
	})
	f.Comment("Functions is above every Function.")
	f.Const().Id("Functions").Op("=").Lit(last + 1)

	declareStruct(f, "Interface", "what goccl calls in one library",
		field{"Libraries", "[]string", "file names, in the order to try"},
		field{"Directories", "[]string", "off the loader's path"},
		field{"Symbols", "[Functions]string", "empty for a function that it lacks"},
		field{"Optional", "[]Function", "some releases lack these"},
		field{"Results", "map[int32]errcode.Code", "its error numbers"},
		field{"ClassMask", "int32", "the bits by which an unlisted result is looked up again"})
	declareStruct(f, "Vendor", "a backend's library and its device's runtime",
		field{"Library", "Interface", "has the collectives"},
		field{"Runtime", "Interface", "selects the device"},
		field{"PerThreadStream", "uintptr", "the handle that names a different stream on each thread, or 0"},
		field{"StartFlags", "uintptr", "the argument of Start"},
		field{"Started", "int32", "what Start returns the second time"},
		field{"IDBytes", "int", "the size of a unique id"},
		field{"Types", "map[dtype.Type]uintptr", "its numbers, for those that it has"},
		field{"Ops", "map[dtype.Op]uintptr", "likewise"},
		field{"Reduces", "map[dtype.Op][]dtype.Type", "the types that each of its ops takes"},
		field{"Since", "map[dtype.Type]int32", "the first Version that reduces a type, unless all do"},
		field{"ClosesTogether", "bool", "no rank may call Destroy while another still uses its communicator"},
		field{"Visibility", "[]string", "variables that list the devices that a process may use"})

	f.Comment("Vendors has every backend but goccl's own. Nothing may change it.")
	f.Var().Id("Vendors").Op("=").Map(jen.Qual(generatedPath+"backend", "Backend")).Op("*").Id("Vendor").Add(lines(vendorRows(s)...))
	return f
}

func vendorRows(s *spec.Spec) (rows []jen.Code) {
	dtype := func(name string) *jen.Statement { return jen.Qual(generatedPath+"dtype", name) }
	numbers := func(key, value string, members []spec.Member, values map[string]int) jen.Code {
		var pairs []jen.Code
		for _, m := range members {
			if n, has := values[m.Name]; has {
				pairs = append(pairs, dtype(m.GoName).Op(":").Lit(n))
			}
		}
		return jen.Map(dtype(key)).Id(value).Values(pairs...)
	}
	for _, d := range s.Accelerators() {
		v, b := spec.Find(s.Vendors, d.Backend.Name), d.Backend
		var reduces []jen.Code
		for _, op := range s.Ops {
			var types []jen.Code
			for _, t := range s.DTypes {
				if v.Takes(op.Name, t) {
					types = append(types, dtype(t.GoName))
				}
			}
			if len(types) > 0 {
				reduces = append(reduces, dtype(op.GoName).Op(":").Values(types...))
			}
		}
		runtimes := v.Runtime.Libraries
		if v.Runtime.Linked {
			runtimes = slices.Concat(b.Libraries, runtimes)
		}
		rows = append(rows, jen.Qual(generatedPath+"backend", b.GoName).Op(":").Add(literal(
			"Library", cInterface(s, v.Interface, b.Libraries, b.Directories),
			"Runtime", cInterface(s, v.Runtime.Interface, runtimes, b.Directories),
			"PerThreadStream", v.Runtime.PerThreadStream,
			"StartFlags", v.Runtime.StartFlags,
			"Started", v.Runtime.Started,
			"IDBytes", v.IDBytes,
			"Types", numbers("Type", "uintptr", spec.Members(s.DTypes), v.Types),
			"Ops", numbers("Op", "uintptr", spec.Members(s.Ops), v.Ops),
			"Reduces", jen.Map(dtype("Op")).Index().Add(dtype("Type")).Add(lines(reduces...)),
			"Since", numbers("Type", "int32", spec.Members(s.DTypes), v.Since),
			"ClosesTogether", v.ClosesTogether,
			"Visibility", v.Visibility,
		)))
	}
	return rows
}

func cInterface(s *spec.Spec, i spec.Interface, libraries, directories []string) jen.Code {
	var symbols, optional, results []jen.Code
	for _, f := range s.Functions {
		if symbol := i.Symbols[f.Name]; symbol != "" {
			symbols = append(symbols, jen.Id(f.GoName).Op(":").Lit(symbol))
		}
		if slices.Contains(i.Optional, f.Name) {
			optional = append(optional, jen.Id(f.GoName))
		}
	}
	for _, r := range i.Results {
		results = append(results, jen.Lit(r.Value).Op(":").Qual(generatedPath+"errcode", spec.Find(s.Errors, r.Code).GoName))
	}
	return jen.Id("Interface").Add(literal(
		"Libraries", libraries,
		"Directories", directories,
		"Symbols", jen.Index(jen.Id("Functions")).String().Add(lines(symbols...)),
		"Optional", jen.Index().Id("Function").Values(optional...),
		"Results", jen.Map(jen.Int32()).Qual(generatedPath+"errcode", "Code").Add(lines(results...)),
		"ClassMask", i.ClassMask,
	))
}
