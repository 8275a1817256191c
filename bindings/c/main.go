//go:build linux

// Command c is libgoccl, the C library. `make c` builds it.
//
// Each function of goccl.h is defined in entry.c, and calls one of the go…
// functions here with the state of its thread.
package main

/*
#include <stdlib.h>
#include "bridge.h"
extern char **environ;
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/config"
)

// These do not compile if the header's constants differ from Go's.
var (
	_ [C.GOCCL_UNIQUE_ID_BYTES]byte = ccl.UniqueID{}
	_                               = [1]int{}[C.GOCCL_SPLIT_NOCOLOR-ccl.NoColor]
	_                               = [1]int{}[C.GOCCL_ANY_SOURCE-ccl.AnySource]
	_                               = [1]int{}[C.GOCCL_ANY_TAG-ccl.AnyTag]
	_                               = [1]int{}[C.GOCCL_NO_PEER-ccl.NoPeer]
)

func main() {}

func init() { config.SetEnviron(func() []string { return goStrings(C.environ) }) }

// goStrings copies a list that is nil or ends with nil.
func goStrings(list **C.char) (all []string) {
	for ; list != nil && *list != nil; list = (**C.char)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(*list))) {
		all = append(all, C.GoString(*list))
	}
	return all
}

//export goGetVersion
func goGetVersion(t *C.thread_t, version *C.int) C.int {
	return serve(t, func() error { return put(version, "version", C.GOCCL_VERSION_CODE) })
}

// serve is the body of an entry point.
func serve(t *C.thread_t, f func() error) C.int { return resultOf(t, safely(f)) }

// resultOf turns an error into a result and the thread's last error.
func resultOf(t *C.thread_t, err error) C.int {
	if err == nil {
		return C.gocclSuccess
	}
	return report(t, err)
}

// report is resultOf for an error that is not nil.
func report(t *C.thread_t, err error) C.int {
	if err == error(errcode.InProgress) { //nolint:errorlint // Only the bare code is not a failure.
		return C.gocclInProgress
	}
	code, known := errors.AsType[errcode.Code](err)
	if !known {
		code = errcode.Internal
	}
	label := code.String()
	if code.Hint() != "" {
		label += ": " + code.Hint()
	}
	message := fmt.Sprintf("goccl: %v [%s]", err, label)
	var ranks []int
	if e, ok := err.(*ccl.Error); ok { //nolint:errorlint // A wrapper's own text must not be lost.
		message, ranks = e.Error(), e.Ranks
	}
	keepString(t, C.KEPT_ERROR, message)
	t.ranks = C.int(len(ranks))
	copyRanks((*C.int)(keep(t, C.KEPT_RANKS, len(ranks)*C.sizeof_int)), ranks)
	return C.int(code)
}

// safely keeps a panic from ending the program.
func safely(f func() error) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = panicError(recover())
		}
	}()
	err = f()
	returned = true
	return err
}

func panicError(cause any) error { return errorf(errcode.Internal, "panic: %v", cause) }

// keep returns memory that lasts until the thread next uses the slot.
func keep(t *C.thread_t, slot, bytes int) unsafe.Pointer {
	old := t.kept[slot]
	t.kept[slot] = C.malloc(C.size_t(bytes))
	C.free(old)
	return t.kept[slot]
}

func keepString(t *C.thread_t, slot int, text string) *C.char {
	p := keep(t, slot, len(text)+1)
	copy(unsafe.Slice((*byte)(p), len(text)+1), text+"\x00")
	return (*C.char)(p)
}

type codedError struct {
	code    errcode.Code
	message string
}

func (e codedError) Error() string { return e.message }
func (e codedError) Unwrap() error { return e.code }

func errorf(code errcode.Code, format string, args ...any) error {
	return codedError{code, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return errorf(errcode.InvalidArgument, format, args...)
}

// put stores a result where the caller asked for it.
func put[T any](place *T, name string, value T) error {
	if place == nil {
		return invalid("the pointer for %s is NULL", name)
	}
	*place = value
	return nil
}

func putRanks(ranks []int, place *C.int, capacity C.int, count *C.int) error {
	if err := put(count, "count", C.int(len(ranks))); err != nil {
		return err
	}
	if int(capacity) < len(ranks) || place == nil && len(ranks) > 0 {
		return invalid("ranks is NULL or too short: its capacity is %d, and there are %d ranks", capacity, len(ranks))
	}
	copyRanks(place, ranks)
	return nil
}

func copyRanks(place *C.int, ranks []int) {
	for i, rank := range ranks {
		unsafe.Slice(place, len(ranks))[i] = C.int(rank)
	}
}
