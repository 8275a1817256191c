//go:build linux

package procs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// SkipIfEmulated skips a test that qemu's user mode cannot run, for the given reason.
func SkipIfEmulated(t testing.TB, reason string) {
	t.Helper()
	// qemu answers for /proc/self/exe with the emulated program's name, but not for this link.
	if program, _ := os.Readlink("/proc/thread-self/exe"); strings.HasPrefix(filepath.Base(program), "qemu-") {
		t.Skip("under qemu, " + reason)
	}
}
