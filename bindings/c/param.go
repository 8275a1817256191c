//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

type parameter struct {
	key string
	*config.Handle[any]
}

var (
	parameters = handles[parameter]{kind: parameterHandle}
	// bound gives a key one handle, since none is ever freed.
	bound = struct {
		sync.Mutex
		handles map[string]C.uintptr_t
	}{handles: map[string]C.uintptr_t{}}
)

//export goParamBind
func goParamBind(t *C.thread_t, place *C.uintptr_t, name *C.char) C.int {
	return serve(t, func() error {
		if err := put(place, "the handle", 0); err != nil {
			return err
		}
		key := strings.ToUpper(C.GoString(name))
		bound.Lock()
		defer bound.Unlock()
		if bound.handles[key] == 0 {
			h, err := config.Bind(param.Key[any](key))
			if err != nil {
				return err
			}
			bound.handles[key] = parameters.add(&parameter{key, h})
		}
		*place = bound.handles[key]
		return nil
	})
}

func valueOf[T any](p *parameter) (T, error) {
	value, err := p.Get()
	typed, ok := value.(T)
	if err == nil && !ok {
		err = invalid("%s is read as %T, not as %T", p.key, value, typed)
	}
	return typed, err
}

func putNumber[T any](p *parameter, place unsafe.Pointer) error {
	value, err := valueOf[T](p)
	if err != nil {
		return err
	}
	return put((*T)(place), "the value", value)
}

var numberGetters = map[C.int]func(*parameter, unsafe.Pointer) error{
	C.gocclInt8: putNumber[int8], C.gocclInt16: putNumber[int16], C.gocclInt32: putNumber[int32], C.gocclInt64: putNumber[int64],
	C.gocclUint8: putNumber[uint8], C.gocclUint16: putNumber[uint16], C.gocclUint32: putNumber[uint32], C.gocclUint64: putNumber[uint64],
}

//export goParamGetNumber
func goParamGetNumber(t *C.thread_t, handle C.uintptr_t, place unsafe.Pointer, dtype C.int) C.int {
	return parameters.with(t, handle, func(p *parameter) error { return numberGetters[dtype](p, place) })
}

//export goParamGetStr
func goParamGetStr(t *C.thread_t, handle C.uintptr_t, place **C.char) C.int {
	return parameters.with(t, handle, func(p *parameter) error {
		text, err := valueOf[string](p)
		if err != nil {
			return err
		}
		return put(place, "the value", keepString(t, C.KEPT_STRING, text))
	})
}

// raw returns the value's bytes, with a NUL after text.
func (p *parameter) raw() (raw []byte, _ error) {
	value, err := p.Get()
	if err != nil {
		return nil, err
	}
	n, err := p.Raw(nil)
	for n > len(raw) { // A value that is not cached may grow between two reads.
		raw = make([]byte, n)
		n, err = p.Raw(raw)
	}
	switch value.(type) {
	case string, []string, param.Timeouts, param.Selection, param.Table:
		return append(raw[:n], 0), err
	}
	return raw[:n], err
}

//export goParamGet
func goParamGet(t *C.thread_t, handle C.uintptr_t, place unsafe.Pointer, capacity C.int, length *C.int) C.int {
	return parameters.with(t, handle, func(p *parameter) error {
		raw, err := p.raw()
		if err == nil {
			err = put(length, "length", C.int(len(raw)))
		}
		if err != nil {
			return err
		}
		if int(capacity) < len(raw) || place == nil && len(raw) > 0 {
			return invalid("%s needs a buffer of %d bytes, and buff is NULL or has %d", p.key, len(raw), capacity)
		}
		copy(unsafe.Slice((*byte)(place), len(raw)), raw)
		return nil
	})
}

//export goParamGetParameter
func goParamGetParameter(t *C.thread_t, key *C.char, place **C.char, length *C.int) C.int {
	return serve(t, func() error {
		s, err := config.Lookup(C.GoString(key))
		if err == nil {
			err = put(length, "length", C.int(len(s.Value)))
		}
		if err != nil {
			return err
		}
		return put(place, "the value", keepString(t, C.KEPT_PARAMETER, s.Value))
	})
}

//export goParamGetAllParameterKeys
func goParamGetAllParameterKeys(t *C.thread_t, place ***C.char, length *C.int) C.int {
	return serve(t, func() error {
		keys, err := config.Keys()
		if err == nil {
			err = put(length, "length", C.int(len(keys)))
		}
		if err != nil {
			return err
		}
		// One block holds the table, and the strings after it.
		text := strings.Join(keys, "\x00") + "\x00"
		at := len(keys) * int(unsafe.Sizeof(*place))
		block := keep(t, C.KEPT_KEYS, at+len(text))
		copy(unsafe.Slice((*byte)(unsafe.Add(block, at)), len(text)), text)
		for i, key := range keys {
			unsafe.Slice((*uintptr)(block), len(keys))[i] = uintptr(block) + uintptr(at)
			at += len(key) + 1
		}
		return put(place, "the table", (**C.char)(block))
	})
}

//export goParamDumpAll
func goParamDumpAll(t *C.thread_t) C.int {
	return serve(t, func() error { return config.Dump(os.Stderr) })
}
