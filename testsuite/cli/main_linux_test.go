// Package cli_test tests the goccl command as a user runs it.
package cli_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/goccl/goccl/testsuite/internal/doubles"
)

// binDir gets the goccl executable.
var binDir string

// suite gives the tests a binDir for as long as they run.
type suite struct{ *testing.M }

func (s suite) Run() int {
	var err error
	if binDir, err = os.MkdirTemp("", "goccl-cli-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(binDir)
	return s.M.Run()
}

func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"rank": rankMain, "regrow": regrowMain})
}

var build = sync.OnceValue(func() error {
	// Listing the sources makes go test's cached result depend on them.
	for _, dir := range []string{"generated", "kernels", "runtime", "tools/goccl"} {
		if err := filepath.WalkDir("../../"+dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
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

// gocclPath returns the executable, which has the race detector if the tests do.
func gocclPath(t *testing.T) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, "goccl")
}

// noExitDelay stops the race detector from sleeping a second in each process.
const noExitDelay = "atexit_sleep_ms=0"

func TestScripts(t *testing.T) {
	bin := filepath.Dir(gocclPath(t))
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("GORACE", noExitDelay)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			// doubles puts the stand-ins for the vendors' libraries on the loader's path.
			"doubles": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Setenv("LD_LIBRARY_PATH", doubles.Build(t)) },
		},
	})
}

// exits is the script command "exits STATUS PROGRAM ARG...".
func exits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARG...")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
