//go:build linux

package procs

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// TakeTurn waits until no other test that has called it is running, in any package.
// It is for tests that overload the machine, and for those whose heartbeats would not survive that.
func TakeTurn(t *testing.T) {
	t.Helper()
	file, err := os.Create(filepath.Join(os.TempDir(), fmt.Sprintf("goccl-tests-%d.lock", os.Getuid())))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}
}
