//go:build linux && !purego

package observe

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/testsuite/internal/bpftrace"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestBpftraceSeesEveryCall(t *testing.T) {
	procs.SkipIfEmulated(t, "the kernel does not run the program's instructions")
	program := filepath.Join(t.TempDir(), "train")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "./testdata/probed").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	job := procs.Goccl(t) + " run -n 2 " + program

	for name, env := range map[string][]string{
		"shared memory":     nil,
		"TCP with recovery": {"GOCCL_SHM_DISABLE=true", "GOCCL_SOCKET_IFNAME==lo", "GOCCL_RECOVERY_ENABLE=true"},
	} {
		t.Run("the manual's example on "+name, func(t *testing.T) {
			out := bpftrace.Run(t, bpftrace.Example(t, program), job, env...)
			want := map[string]int{"all-reduce": 600, "barrier": 2, "send": 602, "recv": 604}
			if diff := cmp.Diff(want, bpftrace.Calls(out)); diff != "" || strings.Contains(out, "@began[") {
				t.Errorf("(-want +got):\n%s\n%s", diff, out)
			}
		})
	}

	// Each probe must also work without the other.
	for probe, failed := range map[string]string{"start": "0", "end": "arg4"} {
		t.Run("the arguments of "+probe, func(t *testing.T) {
			line := fmt.Sprintf(`bpftrace -e 'uprobe:%s:goccl_call_%s { @[str(arg1), arg2, (int64)arg3, %s] = count() }'`, program, probe, failed)
			got := strings.Split(bpftrace.Run(t, line, job), "\n")
			cancelled := map[string]string{"start": "@[recv, 4, -1, 0]: 2", "end": "@[recv, 4, -1, 1]: 2"}[probe]
			for _, want := range []string{"@[all-reduce, 8, -1, 0]: 600", "@[send, 100, 0, 0]: 301", "@[recv, 100, 1, 0]: 301", cancelled} {
				if !slices.Contains(got, want) {
					t.Errorf("%q is not in %q", want, got)
				}
			}
		})
	}
}
