package native

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

var (
	loading sync.Mutex
	loaded  = map[*abi.Interface]*library{}
)

// load binds the first of an interface's files that has all the functions needed.
func load(i *abi.Interface, what string) (*library, error) {
	loading.Lock()
	defer loading.Unlock()
	if l := loaded[i]; l != nil {
		return l, nil
	}
	// The loader keeps its last error for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var reasons []string
	for _, dir := range append([]string{""}, i.Directories...) {
		for _, name := range i.Libraries {
			file := filepath.Join(dir, name)
			l, err := bind(i, file)
			if err == nil {
				loaded[i] = l
				return l, nil
			}
			reason := err.Error()
			if !isAbsent(file, reason) && !slices.Contains(reasons, reason) {
				reasons = append(reasons, reason)
			}
		}
	}
	places := append([]string{"LD_LIBRARY_PATH", "the loader's own folders"}, i.Directories...)
	tried := fmt.Sprintf("tried %s in %s", strings.Join(i.Libraries, ", "), strings.Join(places, ", "))
	return nil, fault.New(errcode.Unsupported, "cannot load %s: %s", what, strings.Join(append([]string{tried}, reasons...), "; "))
}

// isAbsent reports whether the loader's reason says that the file itself is missing, and not a library that it needs.
func isAbsent(file, reason string) bool {
	return strings.HasPrefix(reason, file+": "+file+":") && strings.HasSuffix(reason, "No such file or directory")
}

func bind(i *abi.Interface, file string) (*library, error) {
	handle, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	l := &library{Interface: i}
	for f, symbol := range i.Symbols {
		if symbol == "" {
			continue
		}
		l.addresses[f], err = purego.Dlsym(handle, symbol)
		if err != nil && !slices.Contains(i.Optional, abi.Function(f)) {
			return nil, fmt.Errorf("%s lacks %s, so it is too old or another vendor's", file, symbol)
		}
	}
	// The loader may have searched for the file, so ask it where one of the functions came from.
	anyFunction := cmp.Or(l.addresses[abi.AllReduce:]...)
	l.path = cmp.Or(fileOf(anyFunction), file)
	return l, nil
}

// fileOf returns the file that a function was loaded from, or "".
func fileOf(function uintptr) string {
	var info struct {
		file *byte
		_    [3]uintptr
	}
	if dladdr, err := purego.Dlsym(purego.RTLD_DEFAULT, "dladdr"); err == nil {
		purego.SyscallN(dladdr, function, uintptr(unsafe.Pointer(&info)))
	}
	return textAt(info.file)
}
