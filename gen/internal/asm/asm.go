// Package asm emits the generated half of kernels/: assembly for each CPU tier,
// and the switches that lead from a type and an op to a routine.
package asm

import (
	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

// Kernels adds the generated files of package kernels to files.
func Kernels(s *spec.Spec, files output.Files) error {
	return render(files, "kernels/types.go", typesFile(s))
}
