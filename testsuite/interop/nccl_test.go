//go:build interop && linux

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/conda"
	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// TestRealNCCL needs no GPU, and hides any: the driver is NVIDIA's stub, which has its symbols and fails every call.
func TestRealNCCL(t *testing.T) {
	t.Parallel()
	prefix, err := conda.NCCL(t.Context(), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	stubs, _ := filepath.Glob(filepath.Join(prefix, "targets/*/lib/stubs/libcuda.so"))
	if len(stubs) != 1 {
		t.Fatalf("the driver's stubs are %q", stubs)
	}
	if err := os.Symlink(stubs[0], filepath.Join(dir, "libcuda.so.1")); err != nil {
		t.Fatal(err)
	}
	libraries := "LD_LIBRARY_PATH=" + dir + ":" + filepath.Join(prefix, "lib")
	// An id opens a port.
	h := hosts.New(t, hosts.Spec{})[0]

	t.Run("binding", func(t *testing.T) {
		tests := filepath.Join(dir, "native.test")
		if out, err := exec.Command("go", "test", "-c", "-o", tests, "../../runtime/device/internal/native").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		out := output(start(t, h, libraries, "NCCL_HEADER="+filepath.Join(prefix, "include/nccl.h"), tests, "-test.v", "-test.run=TestReal"))
		t.Log(out)
		if !strings.Contains(out, "--- PASS") || strings.Contains(out, "--- SKIP") {
			t.Error("tests were left out")
		}
	})
	t.Run("goccl backend", func(t *testing.T) {
		out := output(start(t, h, libraries, goccl, "backend", "cuda"))
		if !regexp.MustCompile(`\nloaded: ` + regexp.QuoteMeta(prefix) + `/lib/libnccl.so.2, version 2\.\d+\.\d+\nbut: `).MatchString(out) {
			t.Errorf("want the version and a problem in:\n%s", out)
		}
	})
	t.Run("goccl bench", func(t *testing.T) {
		wantFailure(start(t, h, libraries, goccl, "bench", "allreduce", "-n", "1", "--device", "cuda"), "cuInit gave error 34")
	})
}
