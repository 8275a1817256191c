//go:build !purego

package kernels

import "github.com/goccl/goccl/generated/tuning"

// Go runs only on arm64 CPUs that have Advanced SIMD, so there is nothing to detect.
const lowest, best = tuning.NEON, tuning.NEON
