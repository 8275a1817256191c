//go:build interop && linux

package interop

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/conda"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// pythonEnv is an environment with Python and PyTorch.
type pythonEnv struct {
	name    string
	install func(context.Context, io.Writer) (prefix string, err error)
}

// These have the newest and the oldest releases that the package supports.
var (
	newestPython = pythonEnv{"newest", conda.Python}
	oldestPython = pythonEnv{"oldest", conda.OldestPython}
)

func (e pythonEnv) program(t *testing.T, name string) string {
	t.Helper()
	prefix, err := e.install(t.Context(), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(prefix, "bin", name)
}

func eachPython(t *testing.T, test func(*testing.T, pythonEnv)) {
	for _, e := range []pythonEnv{newestPython, oldestPython} {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

// pythonProgram returns the path of a program in the newest environment.
func pythonProgram(t *testing.T, name string) string {
	t.Helper()
	return newestPython.program(t, name)
}

func inRepository(t *testing.T, path string) string {
	t.Helper()
	full, err := filepath.Abs(filepath.Join("../..", path))
	if err != nil {
		t.Fatal(err)
	}
	return full
}

// build runs a command that may need Go, with this process's variables and no index of packages.
func build(t *testing.T, words ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", words, err, out)
	}
}

var (
	// building keeps two runs of pip out of the source folder, where they build.
	building  sync.Mutex
	installed bool
)

// withPackage returns the words of a command, after the variables that give it the package.
// The newest Python builds the package, and that one build serves both.
func withPackage(t *testing.T, words ...string) []string {
	t.Helper()
	site, pip := filepath.Join(filepath.Dir(goccl), "site"), pythonProgram(t, "pip")
	building.Lock()
	defer building.Unlock()
	if !installed {
		build(t, pip, "install", "--no-build-isolation", "--target", site, inRepository(t, "bindings/python"))
		installed = true
	}
	return slices.Concat([]string{"PYTHONPATH=" + site, "OMP_NUM_THREADS=1"}, words)
}

// packSetuptools makes a wheel of the installed setuptools in the folder argv[1], so that an isolated build needs no index.
const packSetuptools = `
import importlib.metadata, sys, zipfile
d = importlib.metadata.distribution("setuptools")
info = f"setuptools-{d.version}.dist-info"
with zipfile.ZipFile(f"{sys.argv[1]}/setuptools-{d.version}-py3-none-any.whl", "w") as wheel:
    for top in ("setuptools", "_distutils_hack"):
        for path in d.locate_file(top).rglob("*"):
            if path.is_file() and path.suffix != ".pyc":
                wheel.write(path, path.relative_to(d.locate_file("")))
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: setuptools\nVersion: {d.version}\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(f"{info}/entry_points.txt", d.read_text("entry_points.txt"))
    wheel.writestr(f"{info}/RECORD", "")
`

func TestWheelNeedsNoGo(t *testing.T) {
	t.Parallel()
	python, dir := pythonProgram(t, "python"), t.TempDir()
	build(t, python, "-c", packSetuptools, dir)
	func() {
		building.Lock()
		defer building.Unlock()
		build(t, python, "-m", "pip", "wheel", "--find-links", dir, "--wheel-dir", dir, inRepository(t, "bindings/python"))
	}()
	wheels, _ := filepath.Glob(filepath.Join(dir, "goccl-*-cp310-abi3-linux_*.whl")) // the pattern is valid
	if len(wheels) != 1 {
		t.Fatalf("the wheels are %v", wheels)
	}
	h, site := hosts.New(t, hosts.Spec{})[0], filepath.Join(dir, "site")
	output(start(t, h, python, "-m", "pip", "install", "--no-index", "--target", site, wheels[0]))
	out := output(start(t, h, "PYTHONPATH="+site, goccl, "run", "-n", "3", "--", python, example(t, "arrays")))
	wantLines(t, out, "has [3. 3. 3.]", 0, 1, 2)
}

func example(t *testing.T, name string) string {
	return inRepository(t, "docs/examples/python/"+name+".py")
}

func wantLines(t *testing.T, out, text string, ranks ...int) {
	t.Helper()
	for _, rank := range ranks {
		if line := fmt.Sprintf("rank %d %s\n", rank, text); !strings.Contains(out, line) {
			t.Errorf("want %q in:\n%s", line, out)
		}
	}
}

// pytest runs the tests at a path in testsuite/python with more variables, and returns how many passed and why others were skipped.
func (e pythonEnv) pytest(t *testing.T, path string, variables ...string) (passed int, skips []string) {
	t.Helper()
	report := filepath.Join(t.TempDir(), "report.xml")
	words := withPackage(t, "TEMP_DIR="+t.TempDir(), e.program(t, "pytest"), "-q", "--junitxml", report, inRepository(t, "testsuite/python/"+path))
	output(start(t, hosts.New(t, hosts.Spec{})[0], append(variables, words...)...))
	var results struct {
		Cases []struct {
			Skipped *struct {
				Message string `xml:"message,attr"`
			} `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	data, err := os.ReadFile(report)
	if err == nil {
		err = xml.Unmarshal(data, &results)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range results.Cases {
		if c.Skipped == nil {
			passed++
		} else {
			skips = append(skips, c.Skipped.Message)
		}
	}
	return passed, skips
}

func TestPythonPackage(t *testing.T) {
	t.Parallel()
	eachPython(t, func(t *testing.T, e pythonEnv) {
		passed, skips := e.pytest(t, "")
		if passed == 0 || len(skips) > 0 {
			t.Errorf("%d passed, and these were skipped: %q", passed, skips)
		}
	})
}

func TestBackendOfTheNewestPyTorch(t *testing.T) {
	t.Parallel()
	passed, skips := newestPython.pytest(t, "dispatcher_suite.py")
	if passed == 0 || len(skips) > 0 {
		t.Errorf("%d passed, and these were skipped: %q", passed, skips)
	}
}

func TestAccelerateMatchesOneProcess(t *testing.T) {
	t.Parallel()
	passed, skips := newestPython.pytest(t, "accelerate_suite.py")
	if passed == 0 || len(skips) > 0 {
		t.Errorf("%d passed, and these were skipped: %q", passed, skips)
	}
}

func TestDeviceFunctionsOnTheCUDADouble(t *testing.T) {
	t.Parallel()
	if passed, skips := newestPython.pytest(t, "double_suite.py", "LD_LIBRARY_PATH="+doubles.Build(t)); passed == 0 || len(skips) > 0 {
		t.Errorf("%d passed, and these were skipped: %q", passed, skips)
	}
}

// The device kit runs these scripts on a GPU.
func TestCUDAScriptsOnTheCPU(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ranks, script, want string
		args                []string
	}{
		{"2", "cuda_cases.py", "none failed", nil},
		{"4", "cuda_cases.py", "none failed", nil},
		{"2", "cuda_bench.py", "x gloo (1 to 4 MiB)", []string{"--largest=4194304"}},
	} {
		script := inRepository(t, "testsuite/python/"+c.script)
		words := withPackage(t, "PYTHONDONTWRITEBYTECODE=1", torchrun(t), "--nproc-per-node="+c.ranks, script, "--device=cpu")
		if out := output(start(t, hosts.New(t, hosts.Spec{})[0], append(words, c.args...)...)); !strings.Contains(out, c.want) {
			t.Errorf("want %q in:\n%s", c.want, out)
		}
	}
}

// skipCauses sort PyTorch's reasons to skip a test, as docs/pytorch.md lists them. The first that matches counts.
var skipCauses = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"a reason in pytorch_suite.py", regexp.MustCompile(`^does not apply to goccl`)},
	{"GPU", regexp.MustCompile(`CUDA|stream`)},
	{"ranks", regexp.MustCompile(`world size`)},
	{"NCCL only", regexp.MustCompile(`(?i)nccl`)},
	{"disabled by PyTorch", regexp.MustCompile(`github.com/pytorch|flakiness|NVIDIA internal CI`)},
	{"torchvision", regexp.MustCompile(`torchvision`)},
}

func TestPyTorchsOwnSuite(t *testing.T) {
	t.Parallel()
	eachPython(t, func(t *testing.T, e pythonEnv) {
		for _, c := range []struct{ ranks, fewestPassed int }{{2, 98}, {3, 120}} {
			t.Run(fmt.Sprint(c.ranks, " ranks"), func(t *testing.T) {
				t.Parallel()
				passed, skips := e.pytest(t, "pytorch_suite.py", fmt.Sprint("WORLD_SIZE=", c.ranks))
				t.Logf("passed: %d", passed)
				for _, cause := range skipCauses {
					before := len(skips)
					skips = slices.DeleteFunc(skips, cause.pattern.MatchString)
					t.Logf("skipped for %s: %d", cause.name, before-len(skips))
				}
				if passed < c.fewestPassed || len(skips) > 0 {
					t.Errorf("%d passed, want at least %d; skipped for no known cause: %q", passed, c.fewestPassed, skips)
				}
			})
		}
	})
}

const fitted = "has y = 3.00 x + 1.00"

func TestDDPOnTwoHosts(t *testing.T) {
	t.Parallel()
	var agents []*process
	for i, h := range hosts.Alike(t, 2, hosts.Spec{Docker: true}) {
		agents = append(agents, start(t, h, withPackage(t, torchrun(t), "--nnodes=2", fmt.Sprint("--node-rank=", i), "--master-addr=host0", example(t, "ddp"))...))
	}
	wantLines(t, output(agents...), fitted, 0, 1)
}

func TestTrainingOutlivesARankUnderGocclRun(t *testing.T) {
	t.Parallel()
	words := withPackage(t, goccl, "run", "-n", "3", "--grace", "24h", "--", pythonProgram(t, "python"), example(t, "survive"))
	p := start(t, hosts.New(t, hosts.Spec{})[0], words...)
	wantFailure(p, "rank 0 was killed by SIGKILL")
	wantLines(t, p.out.String(), fitted+" with [1, 2]", 1, 2)
}

func TestTrainingOutlivesARankUnderSrun(t *testing.T) {
	t.Parallel()
	const script = `RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 exec "$@"`
	words := withPackage(t, "srun", "-n", "3", "--kill-on-bad-exit=0", "--wait=0",
		"sh", "-c", script, "sh", pythonProgram(t, "python"), example(t, "survive"))
	p := newCluster(t, 1).start(t, words...)
	wantFailure(p, "task 0: Killed")
	wantLines(t, p.out.String(), fitted+" with [1, 2]", 1, 2)
}

// restarted loses rank 1 at torchrun's first attempt, whose store the second inherits.
const restarted = `
import os, torch, torch.distributed as dist
dist.init_process_group("goccl")
attempt, total = os.environ["TORCHELASTIC_RESTART_COUNT"], torch.ones(1)
if attempt == "0" and dist.get_rank() == 1:
    os._exit(1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} has {total.item()} at attempt {attempt}\n", end="")
`

func TestTorchrunRestartsAGroup(t *testing.T) {
	t.Parallel()
	words := withPackage(t, torchrun(t), "--nproc-per-node=2", "--max-restarts=1", "--no-python", pythonProgram(t, "python"), "-c", restarted)
	wantLines(t, output(start(t, hosts.New(t, hosts.Spec{})[0], words...)), "has 2.0 at attempt 1", 0, 1)
}

// withEachBackend all-reduces with Gloo and then with goccl, whose group meets at the same store.
const withEachBackend = `
import torch, torch.distributed as dist
dist.init_process_group("gloo")
for backend in ("gloo", "goccl"):
    dist.all_reduce(total := torch.ones(1), group=dist.new_group(backend=backend))
    print(f"rank {dist.get_rank()} has {total.item()} by {backend}\n", end="", flush=True)
dist.barrier()
dist.destroy_process_group()
`

// Rank 0's host has four other dual-stack NICs. Rank 1 is on that host too, and rank 2 is not.
func TestConnectsWhereGlooDoes(t *testing.T) {
	t.Parallel()
	on := hosts.New(t, hosts.Spec{Family: hosts.DualStack, Isolated: 4}, hosts.Spec{Family: hosts.DualStack})
	var ranks []*process
	for rank, h := range []*hosts.Host{on[0], on[0], on[1]} {
		words := withPackage(t, fmt.Sprint("RANK=", rank), "WORLD_SIZE=3", "MASTER_ADDR=host0", "MASTER_PORT=7000", pythonProgram(t, "python"), "-c", withEachBackend)
		ranks = append(ranks, start(t, h, words...))
	}
	out := output(ranks...)
	wantLines(t, out, "has 3.0 by gloo", 0, 1, 2)
	wantLines(t, out, "has 3.0 by goccl", 0, 1, 2)
}
