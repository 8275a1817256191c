package asm

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

// A Routine describes one assembly function to the generator of another architecture.
type Routine struct {
	Symbol string // the function's name in package kernels
	Path   string // of the file that holds it
	// Op has no name for a weighted mean, nor for a copy or a conversion, which read only the first source.
	Op      spec.Op
	In, Out spec.DType
	// Complex says that the elements are the parts of complex numbers, which the routine multiplies.
	Complex bool
	// Weighted says that the routine is that of kernels.WeightedMean.
	Weighted bool
	// Hot says that the routine is used enough to be worth longer code.
	Hot bool
}

// Port is for an architecture with one tier, which another package generates. It adds the Go
// declarations and switches to files, and returns the routines that the caller must write.
func Port(s *spec.Spec, files output.Files, arch, tier string) ([]Routine, error) {
	suffix, err := tierSuffix(s, tier)
	if err != nil {
		return nil, err
	}
	routines := listRoutines(s)
	var described []Routine
	for _, r := range routines {
		described = append(described, Routine{
			Symbol:   r.name + suffix,
			Path:     "kernels/" + r.family() + "_" + tier + "_" + arch + ".s",
			Op:       r.op,
			In:       r.in,
			Out:      r.out,
			Complex:  slices.ContainsFunc(r.serves, spec.DType.IsComplex),
			Weighted: r.job == weigh,
			Hot:      r.hot(),
		})
	}
	return described, files.Render("kernels/routines_"+arch+".go", routinesFile(routines, []string{suffix}))
}

// tierSuffix returns what ends the names of the tier's routines.
func tierSuffix(s *spec.Spec, tier string) (string, error) {
	i := slices.IndexFunc(s.Tiers, func(m spec.Member) bool { return m.Name == tier })
	if i < 0 {
		return "", fmt.Errorf("the spec lacks the tier %q, which has assembly", tier)
	}
	return s.Tiers[i].GoName, nil
}
