// Package clibrary installs libgoccl, and runs the C programs in c/ against it.
package clibrary

import (
	"context"
	"crypto/rand"
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/bpftrace"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const root = "../.."

// run returns the standard output of a command that must succeed. With env, it has those variables alone.
func run(t *testing.T, env []string, words ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", words, err, out, &stderr)
	}
	return string(out)
}

func TestLibrary(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the library")
	}
	// The test cache sees only the files that this process touches.
	for _, path := range []string{"Makefile", "bindings/c", "generated", "kernels", "runtime", "docs/examples/c", "testsuite/clibrary"} {
		if err := filepath.Walk(filepath.Join(root, path), func(_ string, _ fs.FileInfo, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	prefix := t.TempDir()
	lib := filepath.Join(prefix, "lib")
	run(t, nil, "make", "-C", root, "install", "BUILD="+t.TempDir(), "PREFIX="+prefix)
	flags := strings.Fields(run(t, []string{"PKG_CONFIG_PATH=" + lib + "/pkgconfig"}, "pkg-config", "--cflags", "--libs", "goccl >= 0.1"))
	compile := func(t *testing.T, args ...string) string {
		program := filepath.Join(t.TempDir(), "program")
		run(t, nil, slices.Concat([]string{"cc", "-Wall", "-Wextra", "-Werror", "-o", program}, args, flags)...)
		return program
	}
	env := func(t *testing.T) []string {
		return []string{"LD_LIBRARY_PATH=" + lib, "HOME=" + t.TempDir(), "GOCCL_SOCKET_IFNAME==lo", "GOCCL_JOB_ID=" + rand.Text()}
	}

	t.Run("exports what the header declares", func(t *testing.T) { wantExports(t, prefix) })
	t.Run("example", func(t *testing.T) {
		example := compile(t, "-std=c99", "-pedantic", root+"/docs/examples/c/allreduce.c")
		if out := run(t, env(t), example); out != "rank 0 has 0\n" {
			t.Errorf("it printed %q", out)
		}
		t.Run("under bpftrace", func(t *testing.T) {
			procs.SkipIfEmulated(t, "the kernel does not run the program's instructions")
			out := bpftrace.Run(t, bpftrace.Example(t, filepath.Join(lib, "libgoccl.so.0")), example, env(t)...)
			if calls := bpftrace.Calls(out); len(calls) != 1 || calls["all-reduce"] != 1 {
				t.Errorf("it printed %s", out)
			}
		})
	})
	sources, _ := filepath.Glob("c/*.c") // the pattern is valid
	program := compile(t, append(sources, "-D_GNU_SOURCE", "-pthread")...)
	cases := strings.Fields(run(t, env(t), program))
	if len(cases) == 0 {
		t.Fatal("the program has no cases")
	}
	for _, name := range cases {
		t.Run(name, func(t *testing.T) {
			if out := run(t, env(t), program, name); out != "" {
				t.Errorf("it wrote to stdout: %q", out)
			}
		})
	}
}

func wantExports(t *testing.T, prefix string) {
	header, err := os.ReadFile(filepath.Join(prefix, "include", "goccl.h"))
	if err != nil {
		t.Fatal(err)
	}
	var declared, exported []string
	for _, m := range regexp.MustCompile(`(?m)^\w.*?\b(goccl\w+)\(`).FindAllSubmatch(header, -1) {
		declared = append(declared, string(m[1]))
	}
	file, err := elf.Open(filepath.Join(prefix, "lib", "libgoccl.so"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF {
			exported = append(exported, s.Name)
		}
	}
	slices.Sort(declared)
	slices.Sort(exported)
	if !slices.Equal(declared, exported) {
		t.Errorf("declared: %v\nexported: %v", declared, exported)
	}
}
