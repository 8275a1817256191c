// Package asm emits the generated half of kernels/: assembly for each amd64 tier,
// and the switches that lead from a type and an op to a routine on any architecture.
package asm

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

// A tier is an instruction set of amd64 that gets assembly.
type tier struct {
	name      string // in the spec
	bytes     int    // in a vector register
	registers int
	masks     bool
	// extensions are those that kernels/tier_amd64.go finds before it picks the tier.
	extensions []string
}

var (
	avx2Extensions = []string{"AVX", "AVX2", "BMI2", "CMOV", "F16C", "MMX+", "SSE2"}
	tiers          = []tier{
		{name: "avx2", bytes: 32, registers: 16, extensions: avx2Extensions},
		{name: "avx512", bytes: 64, registers: 32, masks: true,
			extensions: append([]string{"AVX512BW", "AVX512DQ", "AVX512F", "AVX512VL"}, avx2Extensions...)},
	}
)

// Kernels adds the generated files of package kernels to files.
func Kernels(s *spec.Spec, files output.Files) error {
	routines := listRoutines(s)
	var suffixes []string
	for _, t := range tiers {
		suffix, err := tierSuffix(s, t.name)
		if err != nil {
			return err
		}
		suffixes = append(suffixes, suffix)
		emitters := map[string]*emitter{}
		for _, r := range routines {
			path := "kernels/" + r.family() + "_" + t.name + "_amd64.s"
			if emitters[path] == nil {
				emitters[path] = newEmitter(t)
			}
			if err := emitters[path].routine(r, r.name+suffix); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
		for path, e := range emitters {
			text, err := e.compile()
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			files[path] = text
		}
	}
	if err := files.Render("kernels/routines_amd64.go", routinesFile(routines, suffixes)); err != nil {
		return err
	}
	return files.Render("kernels/types.go", typesFile(s))
}

func (e *emitter) compile() ([]byte, error) {
	file, err := e.Result()
	if err != nil {
		return nil, err
	}
	file.Includes = []string{"go_asm.h"} // for the offsets in Args
	passes := pass.Concat(pass.InstructionPass(zeroExtendVectors), pass.Compile, pass.FunctionPass(e.tier.admits))
	if err := passes.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	if err != nil {
		return nil, err
	}
	_, body, _ := bytes.Cut(text, []byte("\n")) // avo's own header
	return append([]byte("// "+output.Header(source)+"\n"), body...), nil
}

// zeroExtendVectors tells avo that writing part of a vector register clears the
// rest, which it would otherwise keep alive from the start of the function.
func zeroExtendVectors(i *ir.Instruction) error {
	for j, out := range i.Outputs {
		if v, ok := out.(reg.Vec); ok {
			i.Outputs[j] = v.AsZ()
		}
	}
	return nil
}

// admits refuses a function that would fault on some CPU of the tier, which no
// test on a better CPU could notice.
func (t tier) admits(f *ir.Function) error {
	for _, extension := range f.ISA {
		if !slices.Contains(t.extensions, extension) {
			return fmt.Errorf("%s needs %s; the tier has %s", f.Name, extension, strings.Join(t.extensions, ", "))
		}
	}
	for _, i := range f.Instructions() {
		for _, r := range i.Registers() {
			if r.Kind() == reg.KindVector && int(reg.ToPhysical(r).PhysicalIndex()) >= t.registers {
				return fmt.Errorf("%s needs more than %d vector registers", f.Name, t.registers)
			}
		}
	}
	return nil
}
