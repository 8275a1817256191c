//go:build linux

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/fixture"
)

// release is a small repository with all four parts.
var release = map[string]string{
	"go.mod":                       "module example.com/m\n\ngo 1.26\n",
	"generated/version/version.go": "package version\nconst Release = \"0.1.0\"\n",
	"generated/backend/backend.go": "package backend\ntype Handler[R any] interface{ NCCL() R }\n",
	"runtime/ccl/ccl.go": `package ccl
const AnyTag = -1
type Comm struct{ Rank int }
type Store interface{ Get() }
func Init() {}
func Send[T any](buf []T, peer int) {}
`,
	"generated/tuning/tuning.go":    "package tuning\nconst Depth = 4\n",
	"kernels/kernels.go":            "package kernels\nfunc Copy() {}\n",
	"runtime/sim/sim.go":            "package sim\n",
	"runtime/internal/comm/comm.go": "package comm\nfunc Hidden() {}\n",
	"spec/zz.cue":                   "package spec\nerrors: {a: {number: 1}, b: {number: 2}}\nthresholds: depth: value: 4\n",
	"bindings/c/goccl.h": `#define GOCCL_MINOR 1
#define GOCCL_ID_BYTES 128
#define GOCCL_NOCOLOR (-1)
typedef enum { gocclSuccess = 0, gocclTimeout = 8, gocclAborted = 9 } gocclResult_t;
typedef struct { int rank, tag; } gocclEnvelope_t;
typedef struct gocclComm *gocclComm_t;
gocclResult_t gocclSend(const void *buff, int count, gocclComm_t comm);
gocclResult_t gocclBarrier(void);
const char *gocclGetError(void);
`,
	"bindings/c/library.c": "void gocclSend(void) {}\nvoid gocclBarrier(void) {}\nvoid gocclGetError(void) {}\n",
	"Makefile":             "c:\n\tcc -shared -nostdlib -Wl,-soname,libgoccl.so.0 -o $(BUILD)/libgoccl.so bindings/c/library.c\n",
}

type edit struct{ file, old, new string }

// edited commits release, and then makes the edits in the working tree.
func edited(t *testing.T, edits ...edit) fixture.Tree {
	t.Helper()
	for _, program := range []string{"git", "tar", "make", "cc"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	fixture.IsolateGit(t)
	tree := fixture.Copy(t)
	for file, text := range release {
		tree.Write(file, text)
	}
	for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"} {
		if _, err := output(tree.Root, "", "git", strings.Fields(args)...); err != nil {
			t.Fatal(err)
		}
	}
	for _, e := range edits {
		text := tree.Read(e.file)
		if !strings.Contains(text, e.old) {
			t.Fatalf("%s lacks %q", e.file, e.old)
		}
		tree.Write(e.file, strings.Replace(text, e.old, e.new, 1))
	}
	return tree
}

func wantReport(t *testing.T, tree fixture.Tree, want string) error {
	t.Helper()
	var got strings.Builder
	err := run(&got, tree.Root, "HEAD")
	if got.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &got, want)
	}
	return err
}

func TestCompatibleChangesPass(t *testing.T) {
	tree := edited(t,
		edit{"generated/version/version.go", "0.1.0", "0.2.0"},
		edit{"generated/backend/backend.go", "NCCL() R", "NCCL() R; RCCL() R"},
		edit{"runtime/ccl/ccl.go", "func Init() {}", "func Init() {}\nfunc Grow() {}"},
		edit{"runtime/internal/comm/comm.go", "Hidden", "Renamed"},
		edit{"generated/tuning/tuning.go", "Depth", "Slots"},
		edit{"kernels/kernels.go", "Copy", "Move"},
		edit{"spec/zz.cue", "depth", "slots"},
		edit{"spec/zz.cue", "b: {", "c: {number: 3}, b: {"},
		edit{"bindings/c/goccl.h", "MINOR 1", "MINOR 2"},
		edit{"bindings/c/goccl.h", "(-1)", "( -1 ) /* gocclNothing(1) */"},
		edit{"bindings/c/goccl.h", "int count,", "int\n\tlength,"},
		edit{"bindings/c/goccl.h", "= 9", "= 9, gocclMismatch = 100"},
		edit{"bindings/c/goccl.h", "const char", "int gocclGrow(void);\nconst char"},
		edit{"bindings/c/library.c", "void", "void gocclGrow(void) {}\nvoid"},
	)
	if err := wantReport(t, tree, `Go API: 0 breaking, 3 compatible
  compatible  generated/backend.Handler[R any].RCCL: added
  compatible  generated/version.Release: value changed from "0.1.0" to "0.2.0"
  compatible  runtime/ccl.Grow: added
C header: 0 breaking, 2 compatible
  compatible  enumerator gocclMismatch: added
  compatible  function gocclGrow: added
C library: 0 breaking, 1 compatible
  compatible  symbol gocclGrow: added
Spec: 0 breaking, 1 compatible
  compatible  errors.c: added
`); err != nil {
		t.Error(err)
	}
}

func TestEachKindOfBreakFails(t *testing.T) {
	tree := edited(t,
		edit{"generated/backend/backend.go", "NCCL() R", ""},
		edit{"runtime/ccl/ccl.go", "-1", "-2"},
		edit{"runtime/ccl/ccl.go", "Rank int", "rank int"},
		edit{"runtime/ccl/ccl.go", "Get()", "Get(); Put()"},
		edit{"runtime/ccl/ccl.go", "func Init() {}", ""},
		edit{"runtime/ccl/ccl.go", "peer int", "peer, tag int"},
		edit{"runtime/sim/sim.go", "package sim", "package main"},
		edit{"spec/zz.cue", "{number: 1}, b: {number: 2}", "{number: 3}"},
		edit{"bindings/c/goccl.h", "128", "256"},
		edit{"bindings/c/goccl.h", "#define GOCCL_NOCOLOR (-1)", ""},
		edit{"bindings/c/goccl.h", "= 8, gocclAborted = 9", "= 7"},
		edit{"bindings/c/goccl.h", "rank, tag", "tag, rank"},
		edit{"bindings/c/goccl.h", "struct gocclComm *", "int "},
		edit{"bindings/c/goccl.h", "int count", "unsigned char count"},
		edit{"bindings/c/goccl.h", "gocclBarrier", "gocclFence"},
		edit{"bindings/c/library.c", "void gocclGetError(void) {}", ""},
		edit{"Makefile", "so.0", "so.1"},
	)
	err := wantReport(t, tree, `Go API: 7 breaking, 0 compatible
  BREAKING    generated/backend.Handler[R any].NCCL: removed
  BREAKING    runtime/ccl.AnyTag: value changed from -1 to -2
  BREAKING    runtime/ccl.Comm.Rank: removed
  BREAKING    runtime/ccl.Init: removed
  BREAKING    runtime/ccl.Send: changed from func[T any]([]T, int) to func[T any]([]T, int, int)
  BREAKING    runtime/ccl.Store.Put: added
  BREAKING    package example.com/m/runtime/sim: removed
C header: 8 breaking, 1 compatible
  BREAKING    enumerator gocclAborted: removed
  BREAKING    enumerator gocclTimeout: changed from 8 to 7
  BREAKING    function gocclBarrier: removed
  BREAKING    function gocclSend: changed from func(*const void, int, gocclComm_t) gocclResult_t to func(*const void, unsigned char, gocclComm_t) gocclResult_t
  BREAKING    macro GOCCL_ID_BYTES: changed from 128 to 256
  BREAKING    macro GOCCL_NOCOLOR: removed
  BREAKING    type gocclComm_t: changed from *struct gocclComm to int
  BREAKING    type gocclEnvelope_t: changed from struct {rank int@0; tag int@4} of 8 bytes to struct {tag int@0; rank int@4} of 8 bytes
  compatible  function gocclFence: added
C library: 3 breaking, 0 compatible
  BREAKING    soname: changed from libgoccl.so.0 to libgoccl.so.1
  BREAKING    symbol gocclGetError: removed
  BREAKING    symbol gocclFence: in the header, but not exported
Spec: 2 breaking, 0 compatible
  BREAKING    errors.a: number changed from 1 to 3
  BREAKING    errors.b: removed
`)
	fixture.WantError(t, err, "programs written for HEAD would break (Go API, C header, C library, Spec)")
}

func TestWhatCannotBeComparedFails(t *testing.T) {
	tree := edited(t,
		edit{"runtime/ccl/ccl.go", "peer int", "peer Unknown"},
		edit{"bindings/c/goccl.h", "int count", "unknown_t count"},
		edit{"Makefile", "c:", "other:"},
		edit{"spec/zz.cue", "}}", "}"},
	)
	err := wantReport(t, tree, "Go API: not compared\nC header: not compared\nC library: not compared\nSpec: not compared\n")
	fixture.WantError(t, err, "Go API: in the working tree: example.com/m/runtime/ccl does not compile", "unknown_t")
	fixture.WantError(t, run(new(strings.Builder), tree.Root, "nowhere"), "reading nowhere")
	fixture.WantError(t, run(new(strings.Builder), tree.Root, ""), "BASE=main")
}

func TestOnlyAWiderConstraintIsCompatible(t *testing.T) {
	for change, want := range map[string]bool{
		"func[T Element]([]T) to func[T Reducible]([]T)": true,
		"func[T any]([]T) to func[T Element]([]T)":       false,
		"func[T Element]([]T) to func[T any]([]T, int)":  false,
		"func[T Other]([]T) to func[T Reducible]([]T)":   false,
	} {
		if got := onlyWidens("./runtime/ccl.Send: changed from " + change); got != want {
			t.Errorf("%s: got %t", change, got)
		}
	}
}
