//go:build linux && !portable

package shm

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRegionsAreSealed(t *testing.T) {
	r, err := newRegion(4096)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Release()
	if r.file.Truncate(0) == nil {
		t.Error("a region can shrink under its users")
	}

	fd, err := unix.MemfdCreate("unsealed", unix.MFD_CLOEXEC)
	if err != nil || unix.Ftruncate(fd, 4096) != nil {
		t.Fatal(err)
	}
	if _, err := attach(os.NewFile(uintptr(fd), ""), 4096); err == nil {
		t.Error("unsealed memory was attached")
	}
}
