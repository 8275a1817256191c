// Package cli_test tests the goccl command as a user runs it.
package cli_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// suite removes the command after the tests.
type suite struct{ *testing.M }

func (s suite) Run() int {
	defer procs.RemoveGoccl()
	return s.M.Run()
}

func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"rank": rankMain, "regrow": regrowMain})
}

// noExitDelay stops the race detector from sleeping a second in each process.
const noExitDelay = "atexit_sleep_ms=0"

func TestScripts(t *testing.T) {
	bin := filepath.Dir(procs.Goccl(t))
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
