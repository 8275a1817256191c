//go:build !(amd64 || arm64) || purego

package kernels

import (
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

const lowest, best = tuning.Generic, tuning.Generic

// This build has no assembly, so every look-up leaves the work to a reference implementation.

func reduceAssembly(tuning.Tier, dtype.Type, dtype.Op) routine { return nil }
func copyAssembly(tuning.Tier) routine                         { return nil }
func widenAssembly(tuning.Tier, dtype.Type) routine            { return nil }
func narrowAssembly(tuning.Tier, dtype.Type) routine           { return nil }
func weighAssembly(tuning.Tier, dtype.Type) routine            { return nil }
