// Package neon emits the arm64 assembly of kernels/, which needs only the Advanced SIMD of ARMv8.0.
// Package asm lists the routines, and kernels/loop_arm64.h has the macros for their control flow.
package neon

import (
	"fmt"

	"github.com/goccl/goccl/gen/internal/asm"
	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

const preamble = `// %s

//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "loop_arm64.h"
`

// Kernels adds the arm64 files of package kernels to files.
func Kernels(s *spec.Spec, files output.Files) error {
	routines, err := asm.Port(s, files, "arm64", "neon")
	if err != nil {
		return err
	}
	for _, r := range routines {
		text, err := function(r)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", r.Path, r.Symbol, err)
		}
		if files[r.Path] == nil {
			files[r.Path] = fmt.Appendf(nil, preamble, output.Header("spec/dtype.cue"))
		}
		files[r.Path] = append(files[r.Path], text...)
	}
	return nil
}
