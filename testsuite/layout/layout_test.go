// Package layout holds the repository to its shape.
package layout

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/goccl/goccl/"

// order lists the parts, lowest first. A part imports only itself and lower layers.
var order = [][]string{
	{"generated", "runtime/internal/textfile", "runtime/internal/filesize", "runtime/internal/stopwatch", "runtime/internal/backoff"},
	{"runtime/internal/observe/logs", "runtime/status", "runtime/internal/fault", "runtime/internal/memops"},
	{"kernels", "runtime/internal/team", "runtime/config", "runtime/internal/plan", "runtime/internal/membership/consensus", "runtime/internal/membership/detector"},
	{"runtime/internal/membership/reconfig", "runtime/internal/diagnose", "runtime/internal/observe", "runtime/internal/control", "runtime/internal/call", "runtime/internal/element"},
	{"runtime/topo", "runtime/foreign", "runtime/internal/algo", "runtime/internal/transport", "runtime/internal/compress", "runtime/internal/verify"},
	{"runtime/internal/job", "runtime/internal/progress", "runtime/internal/membership", "runtime/internal/observe/statusserver", "runtime/internal/tune"},
	{"runtime/internal/bootstrap", "runtime/internal/engine", "runtime/internal/p2p", "runtime/internal/recovery"},
	{"runtime/internal/comm"},
	{"runtime/ccl", "runtime/sim", "runtime/monitor"},
	{"runtime/ccltest", "runtime/checkpoint", "runtime/device"},
	{"bindings", "tools", "testsuite", "docs"},
}

// pure parts do no I/O and read no clock. From the standard library they import only pureImports and what is
// listed with them. Those that import time are told the time, as a time.Duration.
var (
	pure = map[string][]string{
		"runtime/internal/plan":                 nil,
		"runtime/internal/algo":                 nil,
		"runtime/internal/tune":                 nil,
		"runtime/internal/verify":               nil,
		"runtime/internal/membership/consensus": {"time"},
		"runtime/internal/membership/detector":  {"time"},
		"runtime/internal/membership/reconfig":  {"time"},
		"runtime/internal/diagnose":             {"time", "context"},
	}
	pureImports = []string{"cmp", "errors", "fmt", "maps", "math", "math/bits", "slices", "strconv", "strings", "sync"}
)

func goTool(t *testing.T, env []string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = "../..", append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v", args, err)
	}
	// The test cache sees only the files that this process touches.
	for _, dir := range []string{"generated", "kernels", "runtime", "bindings", "tools", "testsuite"} {
		if err := filepath.Walk(filepath.Join(cmd.Dir, dir), func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// locate returns the innermost part that contains a package, and that part's layer.
func locate(t *testing.T, path string) (part string, layer int) {
	t.Helper()
	for i, parts := range order {
		for _, candidate := range parts {
			if strings.HasPrefix(path+"/", module+candidate+"/") && len(candidate) > len(part) {
				part, layer = candidate, i
			}
		}
	}
	if part == "" {
		t.Fatalf("%s has no place in the order", path)
	}
	return part, layer
}

func standard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

func TestImportsPointOneWay(t *testing.T) {
	for _, line := range goTool(t, nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		part, layer := locate(t, paths[0])
		alsoAllowed, isPure := pure[part]
		for _, imported := range paths[1:] {
			allowed := true
			switch {
			case strings.HasPrefix(imported, module):
				otherPart, otherLayer := locate(t, imported)
				allowed = otherPart == part || otherLayer < layer
			case isPure:
				allowed = slices.Contains(pureImports, imported) || slices.Contains(alsoAllowed, imported)
			case part == "generated":
				allowed = standard(imported)
			}
			if !allowed {
				t.Errorf("%s may not import %s", paths[0], imported)
			}
		}
	}
}

// The simulator is the one exception: it reads the sizes of shared memory's chunks.
func TestOnlyCommNamesATransport(t *testing.T) {
	const transports = module + "runtime/internal/transport/"
	for _, line := range goTool(t, nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			name, isTransport := strings.CutPrefix(imported, transports)
			switch {
			case !isTransport, name == "transporttest":
			case paths[0] == module+"runtime/internal/comm":
			case paths[0] == module+"runtime/sim" && name == "shm":
			default:
				t.Errorf("%s may not import %s", paths[0], imported)
			}
		}
	}
}

func TestCCLDependsOnlyOnGolangXModules(t *testing.T) {
	for _, path := range goTool(t, nil, "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "./runtime/ccl") {
		if !strings.HasPrefix(path, module) && !strings.HasPrefix(path, "golang.org/x/") {
			t.Errorf("ccl depends on %s", path)
		}
	}
}

func TestExampleIsStaticAndRuns(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "example")
	goTool(t, []string{"CGO_ENABLED=0"}, "build", "-o", binary, "./docs/examples/allreduce")
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("it needs a dynamic loader")
	}
	cmd := exec.CommandContext(t.Context(), binary)
	cmd.Env = []string{}
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "rank 0 of 1: [1 10]\n" {
		t.Errorf("it printed %q (%v)", out, err)
	}
}
