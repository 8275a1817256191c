// Package foreign lets a binding for another language pass ccl structs that it can describe only at run time, and buffers
// whose blocks are separate. Go programs pass their own types and slices instead. Its API may change in any release.
package foreign

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/element"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Type is an element type. Ranks may pair two in a call if their Type and Layout are equal.
type Type = element.Info

// Field is Count elements that lie back to back in a struct, from Offset on.
type Field struct {
	Type          *Type
	Offset, Count int
}

// Basic returns one of the spec's types.
func Basic(t dtype.Type) *Type {
	return element.New(t.Size(), slices.Values([]element.Field{{Type: t, Count: 1}}))
}

// Struct returns the type of an element of size bytes that has the given fields, in any order. All other bytes are padding.
// It matches a Go type of the same size whose numbers and bools have the same types and offsets.
func Struct(size int, fields []Field) (*Type, error) {
	if size < 0 || size > plan.MaxLayoutSize {
		return nil, fault.New(errcode.InvalidArgument, "the size of a struct must be from 0 to %d bytes", plan.MaxLayoutSize)
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(f Field) bool { return f.Count == 0 || f.Type.Size == 0 })
	slices.SortFunc(fields, func(a, b Field) int { return cmp.Compare(a.Offset, b.Offset) })
	end := 0
	for _, f := range fields {
		switch {
		case f.Offset < 0 || f.Count < 0 || f.Count > (size-f.Offset)/f.Type.Size:
			return nil, fault.New(errcode.InvalidArgument, "the field of %d × %v at offset %d does not lie within the struct's %d bytes", f.Count, f.Type, f.Offset, size)
		case f.Offset < end:
			return nil, fault.New(errcode.InvalidArgument, "the field at offset %d overlaps another: describe a union as an array of uint8", f.Offset)
		}
		end = f.Offset + f.Count*f.Type.Size
	}
	return element.New(size, func(yield func(element.Field) bool) {
		for _, f := range fields {
			if !f.flatten(yield) {
				return
			}
		}
	}), nil
}

// flatten yields the field's numbers and bools, and reports whether to go on.
func (f Field) flatten(yield func(element.Field) bool) bool {
	if f.Type.Layout == 0 {
		return yield(element.Field{Type: f.Type.Type, Offset: f.Offset, Count: f.Count})
	}
	for i := range f.Count {
		for inner := range f.Type.Fields {
			inner.Offset += f.Offset + i*f.Type.Size
			if !yield(inner) {
				return false
			}
		}
	}
	return true
}

// Buffer stands for Count elements at Data. The calls of ccl that move or verify data of any type take a
// slice of one Buffer in place of each slice of elements. A call's buffers must have the same Type.
// The call reads the Buffer before it returns, even in a group. A ccl.Func gets its operands in the same way, without a Type.
type Buffer struct {
	Data  unsafe.Pointer
	Count int
	Type  *Type
}
