//go:build linux

package settings

import (
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestJobTimeoutIsThirtyMinutes(t *testing.T) {
	for _, env := range []string{"", "GOCCL_TIMEOUT=op=5s"} {
		start(t, env, procs.Goccl(t), "param", "GOCCL_TIMEOUT").succeeds(t, "job=30m set_by")
	}
}
