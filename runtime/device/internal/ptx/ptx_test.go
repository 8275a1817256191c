package ptx

import (
	"fmt"
	"strings"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// opsOf returns the ops that have a kernel for a type.
func opsOf(t dtype.Type) (ops []dtype.Op) {
	for _, op := range dtype.Ops() {
		if op.Accepts(t) && (t.IsInteger() || t.IsFloat()) {
			ops = append(ops, op)
		}
	}
	return ops
}

func TestModuleHasEveryKernel(t *testing.T) {
	check := func(what string, e entry) {
		declaration := fmt.Sprintf(".entry %s(.param .align 8 .b8 args[%d])", e.name, unsafe.Sizeof(arguments{}))
		if n := strings.Count(source, declaration); n != 1 {
			t.Errorf("%s: the module has %q %d times", what, declaration, n)
		}
	}
	check("copy", copyEntry)
	for _, typ := range dtype.Types() {
		for _, op := range opsOf(typ) {
			check(fmt.Sprint(op, " of ", typ), reductionEntries[reduction{typ, op}])
		}
	}
}

// The device has no driver, so a launch that reached it would crash.
func TestLaunchRefusesWhatTheKernelCannotTake(t *testing.T) {
	k := Kernel{device: new(native.Device), size: 4, unit: 4}
	one, tooMany := make([]uintptr, 1), make([]uintptr, MaxBuffers+1)
	if err := k.Launch(one, one, 0, 0); err != nil {
		t.Errorf("no elements: %v", err)
	}
	for name, err := range map[string]error{
		"no kernel":             new(Module).Reduction(dtype.F32, dtype.BitAnd).Launch(one, one, 1, 0),
		"no source":             k.Launch(one, nil, 1, 0),
		"no destination":        k.Launch(nil, one, 1, 0),
		"too many sources":      k.Launch(one, tooMany, 1, 0),
		"too many destinations": k.Launch(tooMany, one, 1, 0),
		"a negative count":      k.Launch(one, one, -1, 0),
		"too many blocks":       k.Launch(one, one, tileBytes<<29, 0),
	} {
		if err == nil || fault.From(err).Code != errcode.Internal {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
