//go:build linux

package procs

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binDir holds the goccl command, once build has begun.
var binDir string

var build = sync.OnceValue(func() (err error) {
	// Listing the sources makes go test's cached result depend on them.
	for _, dir := range []string{"generated", "kernels", "runtime", "tools/goccl"} {
		if err := filepath.WalkDir("../../"+dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	if binDir, err = os.MkdirTemp("", "goccl-command-"); err != nil {
		return err
	}
	args := []string{"build", "-buildvcs=false", "-o", binDir}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "../../tools/goccl")...).CombinedOutput(); err != nil {
		return fmt.Errorf("build goccl: %w\n%s", err, out)
	}
	return nil
})

// Goccl returns the path of the command, for a package directly under testsuite. It has the race detector if the tests do.
func Goccl(t testing.TB) string {
	t.Helper()
	path, err := BuildGoccl()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// BuildGoccl is Goccl for a TestMain.
func BuildGoccl() (path string, err error) {
	err = build()
	return filepath.Join(binDir, "goccl"), err
}

// RemoveGoccl removes the command after the last test. Main calls it.
func RemoveGoccl() { _ = os.RemoveAll(binDir) }
