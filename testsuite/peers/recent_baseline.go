//go:build linux && baseline

package main

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/runtime/ccl"
)

// newRecentCall uses nothing that an earlier revision of goccl lacks.
func newRecentCall(_ context.Context, _ *ccl.Comm, s step, _, _ []float32) (call, error) {
	return nil, fmt.Errorf("--baseline cannot time %s", s.collective)
}
