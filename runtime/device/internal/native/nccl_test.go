package native

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// realNCCL returns NVIDIA's library, and a reader of the numbers in its header.
func realNCCL(t *testing.T) (Backend, func(name string) int) {
	t.Helper()
	path := os.Getenv("NCCL_HEADER")
	if path == "" {
		t.Skip("`make interop` runs this, with NVIDIA's libraries and a network of its own")
	}
	header, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	b, err := LoadBackend(backend.NCCL)
	if err != nil {
		t.Fatal(err)
	}
	return b, func(name string) int {
		t.Helper()
		match := regexp.MustCompile(`(?:#define ` + name + `|\b` + name + `\s*=)\s*(\d+)`).FindSubmatch(header)
		if match == nil {
			t.Fatalf("nccl.h has no %s", name)
		}
		number, _ := strconv.Atoi(string(match[1]))
		return number
	}
}

func wantBound(t *testing.T, l *library) {
	t.Helper()
	for f, symbol := range l.Symbols {
		if symbol != "" && !l.has(abi.Function(f)) {
			t.Errorf("%s lacks %s", l.path, symbol)
		}
	}
}

func TestRealNCCLBinds(t *testing.T) {
	b, number := realNCCL(t)
	wantBound(t, b.library)
	var parts []string
	for _, name := range []string{"NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"} {
		parts = append(parts, strconv.Itoa(number(name)))
	}
	if got, err := b.Version(); err != nil || got != strings.Join(parts, ".") {
		t.Errorf("the version is %q (%v), and the header's %v", got, err, parts)
	}
}

func TestRealNCCLHasTheSpecsNumbers(t *testing.T) {
	b, number := realNCCL(t)
	cName := func(name string) string { return "nccl" + strings.ToUpper(name[:1]) + name[1:] }
	want := func(name string, got int) {
		t.Helper()
		if got != number(name) {
			t.Errorf("%s is %d, and the spec has %d", name, number(name), got)
		}
	}
	want("NCCL_UNIQUE_ID_BYTES", b.vendor.IDBytes)
	want("ncclNumTypes", len(b.vendor.Types))
	for typ, got := range b.vendor.Types {
		want(cName(typ.String()), int(got))
	}
	want("ncclNumOps", len(b.vendor.Ops))
	for op, got := range b.vendor.Ops {
		want(cName(op.String()), int(got))
	}
	results := map[errcode.Code]string{
		errcode.UnhandledSystem: "ncclUnhandledCudaError", errcode.System: "ncclSystemError", errcode.Internal: "ncclInternalError",
		errcode.InvalidArgument: "ncclInvalidArgument", errcode.InvalidUsage: "ncclInvalidUsage", errcode.Remote: "ncclRemoteError",
		errcode.InProgress: "ncclInProgress", errcode.Timeout: "ncclTimeout",
	}
	want("ncclNumResults", len(b.Results)+1)
	for got, code := range b.Results {
		want(results[code], int(got))
	}
}

func TestRealNCCLWithoutAGPU(t *testing.T) {
	b, _ := realNCCL(t)
	const guard = 0x5555555555555555
	size := len(b.BlankID())
	guarded := append(b.BlankID(), guard)
	id, other := guarded[:size], b.BlankID()
	for _, id := range []ID{id, other} {
		if err := b.fillID(id); err != nil {
			t.Fatal(err)
		}
	}
	if slices.Equal(id, other) || guarded[size] != guard {
		t.Errorf("two ids are %x and %x", guarded, other)
	}
	err := (&Comm{Backend: b}).init(id, 0, 1)
	if err == nil || fault.From(err).Code != errcode.UnhandledSystem || !strings.Contains(err.Error(), "ncclCommInitRank gave error 1: unhandled cuda error") {
		t.Errorf("init gave %v", err)
	}
	t.Log(err)
}

func TestRealCUDAStubBinds(t *testing.T) {
	realNCCL(t)
	l, err := load(&abi.Vendors[backend.NCCL].Runtime, "the driver")
	if err != nil {
		t.Fatal(err)
	}
	wantBound(t, l)
}
