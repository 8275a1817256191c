// Package native calls the vendors' libraries, as package abi describes them. It loads
// them when first needed and never unloads one. Its errors are *fault.Error.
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
	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// library is an interface that has been bound. It is immutable.
type library struct {
	*abi.Interface
	path      string
	addresses [abi.Functions]uintptr // 0 for a function that it lacks
}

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
			if reason := err.Error(); !isAbsent(file, reason) && !slices.Contains(reasons, reason) {
				reasons = append(reasons, reason)
			}
		}
	}
	places := append([]string{"LD_LIBRARY_PATH", "the loader's own folders"}, i.Directories...)
	tried := fmt.Sprintf("tried %s in %s", strings.Join(i.Libraries, ", "), strings.Join(places, ", "))
	return nil, fault.New(errcode.Unsupported, "cannot load %s: %s", what, strings.Join(append([]string{tried}, reasons...), "; "))
}

// isAbsent tells a file that is not there from one that lacks a library of its own.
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
		if l.addresses[f], err = purego.Dlsym(handle, symbol); err != nil && !slices.Contains(i.Optional, abi.Function(f)) {
			return nil, fmt.Errorf("%s lacks %s, so it is too old or another vendor's", file, symbol)
		}
	}
	l.path = cmp.Or(fileOf(cmp.Or(l.addresses[abi.AllReduce:]...)), file)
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
	return unix.BytePtrToString(info.file)
}

// pointer is for memory that is not Go's.
func pointer(address uintptr) *byte { return *(**byte)(unsafe.Pointer(&address)) }

func (l *library) has(f abi.Function) bool { return l.addresses[f] != 0 }

// invoke calls a function that the library has. A pointer must be converted in the call itself.
//
//go:uintptrescapes
func (l *library) invoke(f abi.Function, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(l.addresses[f], args...)
	return result
}

// call is invoke for a function that returns a result.
//
//go:uintptrescapes
func (l *library) call(f abi.Function, args ...uintptr) error {
	return l.check(f, int32(l.invoke(f, args...)))
}

func (l *library) code(result int32) errcode.Code {
	return cmp.Or(l.Results[result], l.Results[result&l.ClassMask], errcode.UnhandledSystem)
}

// check words a function's result as the library does.
func (l *library) check(f abi.Function, result int32) error {
	if result == 0 {
		return nil
	}
	message := fmt.Sprintf("%s gave error %d", l.Symbols[f], result)
	var texts [2]uintptr
	if l.has(abi.ErrorText) {
		texts[0] = l.invoke(abi.ErrorText, uintptr(result))
	} else if l.has(abi.StoreErrorText) {
		l.invoke(abi.StoreErrorText, uintptr(result), uintptr(unsafe.Pointer(&texts[0])))
	}
	if l.has(abi.LastError) {
		texts[1] = l.invoke(abi.LastError, 0)
	}
	for i, lead := range []string{": ", "; its last warning: "} {
		if text := strings.TrimSpace(unix.BytePtrToString(pointer(texts[i]))); text != "" {
			message += lead + text
		}
	}
	return fault.New(l.code(result), "%s", message)
}
