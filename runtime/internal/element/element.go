// Package element works out how a call treats its caller's element type.
package element

import (
	"fmt"
	"iter"
	"reflect"
	"strings"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Info is what calls need to know of an element type. It is immutable.
type Info struct {
	// Type and Layout are as in a call's arguments.
	Type   dtype.Type
	Layout plan.Layout
	Size   int // in bytes
	// Fields yields the numbers and bools of an element, in the order of their offsets.
	Fields iter.Seq[Field]
	// Mask returns a byte for each byte of an element: 0 for padding, and otherwise 0xff. It returns nil if there is no padding.
	Mask func() []byte
	// Unmovable, unless it is nil, says why no call takes the type. The other fields are then not set.
	Unmovable *fault.Error
	// Irreducible, unless it is nil, says why the built-in ops do not take a type that Go's constraint admits.
	Irreducible *fault.Error
}

// Field is Count values of one type that lie back to back in an element, from Offset on.
type Field struct {
	Type          dtype.Type
	Offset, Count int
}

// End returns the offset that follows the field.
func (f Field) End() int { return f.Offset + f.Count*f.Type.Size() }

// New describes an element of size bytes. Its fields lie within it, ascend and do not overlap.
func New(size int, fields iter.Seq[Field]) *Info {
	var builder plan.LayoutBuilder
	filled := 0
	for f := range fields {
		builder.Add(f.Type, f.Offset, f.Count)
		filled += f.End() - f.Offset
	}
	info := &Info{Size: size, Fields: fields}
	info.Type, info.Layout = builder.Finish(size)
	info.Mask = sync.OnceValue(func() []byte {
		if filled == size {
			return nil
		}
		mask := make([]byte, size)
		for f := range fields {
			for i := f.Offset; i < f.End(); i++ {
				mask[i] = 0xff
			}
		}
		return mask
	})
	return info
}

// String describes the type as errors do.
func (info *Info) String() string { return info.Layout.TypeName(info.Type) }

// known maps each reflect.Type that Of has seen to its *Info.
var known sync.Map

// Of describes T. Only the first call for each type allocates.
func Of[T any]() *Info {
	t := reflect.TypeFor[T]()
	info, found := known.Load(t)
	if !found {
		info, _ = known.LoadOrStore(t, describe(t))
	}
	return info.(*Info)
}

func describe(t reflect.Type) *Info {
	if path, culprit := findPointer(t); culprit != nil {
		return &Info{Unmovable: pointerError(t, path, culprit)}
	}
	if t.Size() > plan.MaxLayoutSize {
		return &Info{Unmovable: fault.New(errcode.InvalidArgument, "one element of %v has %d bytes, more than %d: pass a slice of smaller elements", t, t.Size(), plan.MaxLayoutSize)}
	}
	info := New(int(t.Size()), func(yield func(Field) bool) { yieldFields(t, 0, yield) })
	if info.Type.IsInteger() && info.Size < 4 && t.PkgPath() != "" {
		info.Irreducible = fault.New(errcode.InvalidArgument, "%v is a named %d-bit integer, which may hold the bits of another package's float, "+
			"so reductions refuse it: convert it to %v, or to one of ccl's narrow floats", t, 8*info.Size, t.Kind())
	}
	return info
}

func pointerError(t reflect.Type, path string, culprit reflect.Type) *fault.Error {
	what := "it"
	if strings.Contains(path, ".") {
		what = fmt.Sprintf("its field %s, of type %v,", strings.TrimPrefix(path, "."), culprit)
	}
	return fault.New(errcode.InvalidArgument, "%v cannot be an element, because %s holds a pointer, which means nothing to another process: "+
		"use numbers, bools, and arrays and structs of them, or encode the data as bytes", t, what)
}

// findPointer returns the first part of t that is or holds a pointer, and the path to it, such as ".Items[0].Name". It returns nil if there is none.
func findPointer(t reflect.Type) (path string, culprit reflect.Type) {
	if _, isValue := valueType(t); isValue || t.Size() == 0 {
		return "", nil
	}
	if t.Kind() == reflect.Array {
		path, culprit = findPointer(t.Elem())
		return "[0]" + path, culprit
	}
	if t.Kind() != reflect.Struct {
		return "", t
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if path, culprit := findPointer(field.Type); culprit != nil {
			return "." + field.Name + path, culprit
		}
	}
	return "", nil
}

// valueType returns the spec's type for a number or a bool.
func valueType(t reflect.Type) (dtype.Type, bool) {
	switch kind := t.Kind(); {
	case t.PkgPath() == reflect.TypeFor[dtype.Type]().PkgPath():
		if narrow, is := dtype.ParseType(t.Name()); is {
			return narrow, true
		}
	case kind == reflect.Int:
		return dtype.Lookup[int]()
	case kind == reflect.Uint || kind == reflect.Uintptr:
		return dtype.Lookup[uint]()
	}
	return dtype.ParseType(t.Kind().String())
}

// yieldFields yields the fields of a type without pointers that lies at offset, and reports whether to go on.
// Blank fields count as padding.
func yieldFields(t reflect.Type, offset int, yield func(Field) bool) bool {
	if t.Size() == 0 {
		return true
	}
	count := 1
	for ; t.Kind() == reflect.Array; t = t.Elem() {
		count *= t.Len()
	}
	if value, is := valueType(t); is {
		return yield(Field{value, offset, count})
	}
	for ; count > 0; count-- {
		for i := range t.NumField() {
			if field := t.Field(i); field.Name != "_" && !yieldFields(field.Type, offset+int(field.Offset), yield) {
				return false
			}
		}
		offset += int(t.Size())
	}
	return true
}
