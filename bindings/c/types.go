//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/foreign"
)

// firstStruct is the lowest number of a struct's type. It is far above the spec's types.
const firstStruct = 1 << 16

// structs has the types that gocclTypeCreateStruct has made. Each layout gets one number, so none is ever freed.
var structs struct {
	types sync.Map // Each is a *foreign.Type, by its number.

	mu      sync.Mutex
	numbers map[uint64]C.int // by layout
}

//export goTypeCreateStruct
func goTypeCreateStruct(t *C.thread_t, place *C.gocclDataType_t, size C.size_t, list *C.gocclField_t, length C.int) C.int {
	return serve(t, func() error {
		if length < 0 || list == nil && length > 0 {
			return invalid("fields is NULL, or nfields is negative")
		}
		fields := make([]foreign.Field, length)
		for i, f := range unsafe.Slice(list, length) {
			element, err := describedType(C.int(f._type))
			if err != nil {
				return invalid("fields[%d]: %v", i, err)
			}
			fields[i] = foreign.Field{Type: element, Offset: countOf(f.offset), Count: countOf(f.count)}
		}
		made, err := foreign.Struct(countOf(size), fields)
		if err != nil {
			return invalid("%v", err)
		}
		return put(place, "the type", C.gocclDataType_t(numberOf(made)))
	})
}

// numberOf returns a type's number, and gives it one if it is the first with its layout.
func numberOf(t *foreign.Type) C.int {
	if t.Layout == 0 {
		return C.int(t.Type)
	}
	structs.mu.Lock()
	defer structs.mu.Unlock()
	number, found := structs.numbers[uint64(t.Layout)]
	if found {
		return number
	}
	if structs.numbers == nil {
		structs.numbers = map[uint64]C.int{}
	}
	number = C.int(firstStruct + len(structs.numbers))
	structs.numbers[uint64(t.Layout)] = number
	structs.types.Store(number, t)
	return number
}

func isSpecType(number C.int) bool {
	t := dtype.Type(number)
	return C.int(t) == number && t.Size() > 0
}

// typeOf returns the spec's type with a number. For a struct it returns uint8 and the struct.
func typeOf(number C.int) (dtype.Type, *foreign.Type, error) {
	if isSpecType(number) {
		return dtype.Type(number), nil, nil
	}
	if made, found := structs.types.Load(number); found {
		return dtype.U8, made.(*foreign.Type), nil
	}
	return 0, nil, invalid("%d is not a data type", number)
}

// describedType is typeOf with one form of result for all types.
func describedType(number C.int) (*foreign.Type, error) {
	t, structType, err := typeOf(number)
	if err != nil || structType != nil {
		return structType, err
	}
	return foreign.Basic(t), nil
}

func (b buffer) described(t *foreign.Type) foreign.Buffer {
	return foreign.Buffer{Data: b.data, Count: b.count, Type: t}
}

// elementSize returns the bytes in one of the call's elements.
func (k *call) elementSize() int {
	if k.structType != nil {
		return k.structType.Size
	}
	return k.dtype.Size()
}

// describedBuffers keeps a call on structs from allocating its dst and src.
var describedBuffers = sync.Pool{New: func() any { return new([2]foreign.Buffer) }}

// issueOnStructs is issue for a call with a structType.
func issueOnStructs(ctx context.Context, c *ccl.Comm, k *call) error {
	both := describedBuffers.Get().(*[2]foreign.Buffer)
	defer describedBuffers.Put(both)
	both[0], both[1] = k.dst.described(k.structType), k.src.described(k.structType)
	if k.isMessage() {
		return issueMessage(ctx, c, k, both[:1], both[1:])
	}
	return issueOnAnyType(ctx, c, k, both[:1], both[1:])
}
