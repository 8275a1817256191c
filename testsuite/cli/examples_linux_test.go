package cli_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMessageExamples(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", dir, "../../docs/examples/solver", "../../docs/examples/farm")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, c := range []struct {
		example, want string
		status        int
	}{
		{"solver", `solved in \d+ iterations; the largest error is \d\.\de-0[89]`, 0},
		// The status is that of the killed worker.
		{"farm", `(?s)worker 2 died.*there are 78498 primes below 1000000`, 137},
	} {
		for _, withoutSHM := range []string{"false", "true"} {
			run := exec.CommandContext(t.Context(), procs.Goccl(t), "run", "-n", "4", "--grace", "1m", "--", filepath.Join(dir, c.example))
			run.Env = []string{"GOCCL_SHM_DISABLE=" + withoutSHM, "GOCCL_TIMEOUT=job=1m", "GORACE=" + noExitDelay}
			out, err := run.CombinedOutput()
			if !regexp.MustCompile(c.want).Match(out) || run.ProcessState.ExitCode() != c.status {
				t.Errorf("%s, without shared memory %s: %v:\n%s", c.example, withoutSHM, err, out)
			}
		}
	}
}
