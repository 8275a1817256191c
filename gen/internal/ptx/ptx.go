// Package ptx emits the CUDA kernels as one PTX module, and the table that leads from a type and an op to a kernel.
package ptx

import (
	"fmt"

	"github.com/dave/jennifer/jen"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

const (
	source    = "spec/dtype.cue"
	directory = "runtime/device/internal/ptx/"
	dtypePath = "github.com/goccl/goccl/generated/dtype"
)

// preamble asks for Volta, and for a version of PTX that every driver for Volta takes.
const preamble = `
.version 6.0
.target sm_70
.address_size 64

// The loops are already unrolled as far as that pays, and more would lengthen every compilation.
.pragma "nounroll";
`

// A module is the text of the kernels so far.
type module struct {
	emitter
	maxBuffers int
	names      map[string]string // of the kernels, by their bodies
}

// Kernels adds the generated files of package ptx to files.
func Kernels(s *spec.Spec, files output.Files) error {
	m := &module{maxBuffers: int(spec.Find(s.Thresholds, "cudaipc-ranks").Value), names: map[string]string{}}
	if m.maxBuffers < 1 || m.maxBuffers > maxDivisor {
		return fmt.Errorf("the CUDA kernels need the threshold cudaipc-ranks to be from 1 to %d", maxDivisor)
	}
	m.line("// %s\n%s", output.Header(source), preamble)
	m.reciprocals(m.maxBuffers)
	copyEntry := m.add("copy", copier)
	var reductions []jen.Code
	for _, d := range s.DTypes {
		for _, op := range s.Ops {
			if !d.IsReal() || !op.Accepts(d) {
				continue
			}
			r, ok := reducerFor(d, op.Name)
			if !ok {
				return fmt.Errorf("there are no PTX instructions for %s of %s", op.Name, d.Name)
			}
			key := jen.Values(jen.Qual(dtypePath, d.GoName), jen.Qual(dtypePath, op.GoName))
			reductions = append(reductions, key.Op(":").Add(m.add("reduce_"+d.Name+"_"+op.Name, r)))
		}
	}
	files[directory+"kernels.ptx"] = m.Bytes()
	return files.Render(directory+"entries.go", entriesFile(copyEntry, reductions))
}

// add emits a kernel, unless an earlier one has the same instructions. It returns the table's entry for it.
func (m *module) add(name string, r reducer) jen.Code {
	k := kernel{reducer: r, maxBuffers: m.maxBuffers}
	k.body()
	if m.names[k.String()] == "" {
		m.names[k.String()] = name
		m.line("\n.visible .entry %s(.param .align 8 .b8 args[%d])", name, k.argumentBytes())
		m.line(".maxntid %d, 1, 1\n{\n%s}", blockThreads, k.String())
	}
	return jen.Values(jen.Lit(m.names[k.String()]), jen.Lit(r.size))
}

func entriesFile(copyEntry jen.Code, reductions []jen.Code) *jen.File {
	f := jen.NewFile("ptx")
	f.HeaderComment(output.Header(source))
	f.ImportName(dtypePath, "dtype")
	f.Comment("A launch has one block of threads for each tile of a buffer.")
	f.Const().Defs(
		jen.Id("blockThreads").Op("=").Lit(blockThreads),
		jen.Id("tileBytes").Op("=").Lit(tileBytes),
	)
	f.Comment("An entry is a kernel of the module.")
	f.Type().Id("entry").Struct(
		jen.Id("name").String(),
		jen.Id("unit").Int().Comment("the bytes in each unit of its count"),
	).Line()
	f.Type().Id("reduction").Struct(jen.Id("t").Qual(dtypePath, "Type"), jen.Id("op").Qual(dtypePath, "Op")).Line()
	f.Var().Id("copyEntry").Op("=").Id("entry").Add(copyEntry).Line()
	oneEachLine := jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}
	f.Var().Id("reductionEntries").Op("=").Map(jen.Id("reduction")).Id("entry").Custom(oneEachLine, reductions...)
	return f
}
