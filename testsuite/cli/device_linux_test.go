package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestDeviceExampleNeedsNoCgo(t *testing.T) {
	t.Parallel()
	example := filepath.Join(t.TempDir(), "example")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", example, "../../docs/examples/device")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := exec.CommandContext(t.Context(), procs.Goccl(t), "run", "-n", "2", "--", example)
	run.Env = []string{"LD_LIBRARY_PATH=" + doubles.Build(t), "GORACE=" + noExitDelay}
	out, err := run.CombinedOutput()
	for _, want := range []string{"rank 0 on cuda:0: [0.5 10]", "rank 1 on cuda:1: [0.5 10]"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("want %q, got %v:\n%s", want, err, out)
		}
	}
}
