//go:build linux

package device

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// needAbsent skips a test on a machine that has the vendor's real library.
func needAbsent(t *testing.T, v target) {
	t.Helper()
	if library, err := device.Load(v.kind.Backend()); err == nil {
		t.Skipf("this machine has %s", library.Path)
	}
}

var loads = role("loads", func(s *rankState) {
	library := get(device.Load(s.kind.Backend()))
	equal("the folder", filepath.Dir(library.Path), os.Getenv("LD_LIBRARY_PATH"))
	equal("the version", library.Version, s.version)
	wantCode(errorOf(device.Open(nil, s.kind.String())), errcode.Unsupported)
})

func TestLibrariesLoadWithoutADevice(t *testing.T) {
	each(t, vendors, func(t *testing.T, v target) { run(t, v.job(t, "a", "DOUBLE_DEVICES=0"), loads) })
}

func TestMissingLibraryListsWhatWasTried(t *testing.T) {
	tried := map[string][]string{
		"nccl": {"libnccl.so.2"}, "rccl": {"librccl.so.1"}, "oneccl": {"libccl.so.2"},
		"hccl": {"libhccl.so", "/usr/local/Ascend/cann/lib64", "/usr/local/Ascend/ascend-toolkit/latest/lib64"},
		"mccl": {"libmccl.so.2", "/usr/local/musa/lib"}, "cncl": {"libcncl.so", "/usr/local/neuware/lib64"},
	}
	each(t, vendors, func(t *testing.T, v target) {
		needAbsent(t, v)
		ranks.Want(t, errorOf(device.Load(v.kind.Backend())), errcode.Unsupported, nil, append(tried[v.name], "LD_LIBRARY_PATH")...)
	})
}

var loadsWrongLibrary = role("loads the wrong library", func(s *rankState) {
	wantCode(errorOf(device.Load(s.kind.Backend())), errcode.Unsupported, "libccl.so.2", "oneccl")
})

// Older releases of oneCCL have the file name, but not the C API.
func TestLibraryWithoutTheSymbolsIsRefused(t *testing.T) {
	t.Parallel()
	needAbsent(t, oneccl)
	dir := doubles.Build(t)
	if err := os.Rename(filepath.Join(dir, "libnccl.so.2"), filepath.Join(dir, "libccl.so.2")); err != nil {
		t.Fatal(err)
	}
	run(t, oneccl.jobWith(t, dir, "a"), loadsWrongLibrary)
}

func TestSecondFileNameIsTried(t *testing.T) {
	t.Parallel()
	needAbsent(t, rccl)
	dir := doubles.Build(t)
	if err := os.Rename(filepath.Join(dir, "librccl.so.1"), filepath.Join(dir, "librccl.so")); err != nil {
		t.Fatal(err)
	}
	run(t, rccl.jobWith(t, dir, "a", "DOUBLE_DEVICES=0"), loads)
}

var opens = role("opens", func(s *rankState) {
	for _, index := range []int{2, 0, 2} {
		name := fmt.Sprint(s.kind, ":", index)
		d := get(device.Open(nil, name))
		equal("the kind", d.Kind(), s.kind)
		equal("the index", d.Index(), index)
		equal("the name", d.String(), name)
		if s.kind != backend.XPU {
			must(d.Synchronize(0))
			wantCode(d.Synchronize(12345), errcode.UnhandledSystem)
		}
	}
	equal("the index without a communicator", get(device.Open(nil, s.kind.String())).Index(), 0)
	wantCode(errorOf(device.Open(nil, fmt.Sprint(s.kind, ":3"))), errcode.InvalidArgument)
})

func TestOpenByIndex(t *testing.T) {
	each(t, vendors, func(t *testing.T, v target) { run(t, v.job(t, "a", "DOUBLE_DEVICES=3"), opens) })
}

var picksDevice = role("picks its device", func(s *rankState) {
	s.join()
	index := int(os.Getenv(caseKey)[s.rank()] - '0')
	equal("the index", s.d.Index(), index)
	reversed := get(s.c.Split(s.ctx, s.rank()%2, -s.rank()))
	equal("the index after a split", get(device.Open(reversed, s.kind.String())).Index(), index)
})

func TestRanksTakeTheirHostsDevicesInTurn(t *testing.T) {
	each(t, []target{nccl, oneccl}, func(t *testing.T, v target) {
		run(t, v.job(t, "abaab", "DOUBLE_DEVICES=2", caseKey+"=00101"), picksDevice)
	})
}

func TestBadNamesAreRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"gpu0", "cuda:", "cuda:-1", "cuda:x", "cuda:0:0", ":0", "cuda:99999999999999999999"} {
		ranks.Want(t, errorOf(device.Open(nil, name)), errcode.InvalidArgument, nil, name)
	}
	if _, err := device.Open(nil, "cpu"); err == nil || !strings.Contains(err.Error(), "cpu") {
		t.Errorf("opening the cpu gave %v", err)
	}
	if _, err := device.Load(backend.GOCCL); err == nil {
		t.Error("goccl's own backend was loaded")
	}
}

// The doubles' libraries load, but that does not count as a device.
var detects = role("detects", func(*rankState) { wantCode(errorOf(device.Open(nil, "")), errcode.Unsupported) })

func TestNoDeviceIsDetectedWithoutNodes(t *testing.T) {
	t.Parallel()
	if slices.ContainsFunc(device.Detect("/"), device.Presence.Usable) {
		t.Skip("this machine has an accelerator")
	}
	run(t, nccl.job(t, "a"), detects)
}
