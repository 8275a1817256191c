package plan

import (
	"fmt"
	"math"
	"strings"

	"github.com/goccl/goccl/generated/dtype"
)

// Layout identifies an element type that the spec does not have, such as a struct or an array. It is 0
// for the spec's own types. A call moves such elements as bytes: its type is uint8, and its counts are bytes.
//
// A layout depends on the element's size and on its fields' types and offsets, and not on names or nesting,
// so it is the same in every language. The low 32 bits are the size, the top 2 are the form, and the
// 30 between describe the fields. The encoding is part of the wire version.
type Layout uint64

// MaxLayoutSize is the most bytes that one element may have.
const MaxLayoutSize = math.MaxInt32

// The forms of a layout. The first two are exact, so an error can spell out a peer's type.
const (
	// An array is filled by fields of one type, and has that type.
	arrayForm = 1 + iota
	// A list has a few fields, each at the next multiple of its alignment. It has each one's type plus 1, the first lowest.
	listForm
	// Any other layout has a digest of its fields.
	digestForm
)

const (
	fieldsBits = 30
	typeBits   = 5
)

func newLayout(form int, fields uint64, size int) Layout {
	return Layout(form)<<(32+fieldsBits) | Layout(fields)<<32 | Layout(size)
}

func (l Layout) form() int      { return int(l >> (32 + fieldsBits)) }
func (l Layout) fields() uint64 { return uint64(l) >> 32 & (1<<fieldsBits - 1) }

// Size returns the bytes in one element. It is 0 for the zero Layout, and for a type such as struct{}.
func (l Layout) Size() int { return int(l & MaxLayoutSize) }

// Count converts one of a call's counts to the caller's elements. Elements of no size cannot be counted: their counts are 0.
func (l Layout) Count(count int) int {
	if l.Size() == 0 {
		return count
	}
	return count / l.Size()
}

// String describes the element: "[3]float64", "{float64, int32}" or "96-byte struct with digest 0a1b2c3d".
func (l Layout) String() string {
	switch l.form() {
	case arrayForm:
		t := dtype.Type(l.fields())
		return fmt.Sprintf("[%d]%v", l.Size()/max(t.Size(), 1), t)
	case listForm:
		var names []string
		for rest := l.fields(); rest != 0; rest >>= typeBits {
			names = append(names, dtype.Type(rest&(1<<typeBits-1)-1).String())
		}
		return "{" + strings.Join(names, ", ") + "}"
	}
	return fmt.Sprintf("%d-byte struct with digest %08x", l.Size(), l.fields())
}

// TypeName describes the elements of a call whose type is t.
func (l Layout) TypeName(t dtype.Type) string {
	if l == 0 {
		return t.String()
	}
	return l.String()
}

// Elements returns the caller's count of elements in a call with the given Data word and layout,
// and that count and type as errors show them: "1000 × int32" or "10 × {float64, int32}".
func Elements(data uint64, l Layout) (count int, text string) {
	s := Signature{Data: data}
	count = l.Count(s.Count())
	return count, fmt.Sprintf("%d × %s", count, l.TypeName(s.Type()))
}

// LayoutBuilder finds the layout of an element from its fields. The zero value has no fields.
type LayoutBuilder struct {
	fields int        // the number of values so far
	first  dtype.Type // the type of the first
	end    int        // where the last one ends

	mixed     bool   // The fields are not all of one type, or there is a gap.
	irregular bool   // A field is not at the next multiple of its alignment.
	alignment int    // the largest of any field
	list      uint64 // the first fields, as in listForm
	digest    uint64 // of the runs before the last
	run       dtype.Type
	runFrom   int // The last run is the values of one type that lie back to back from here to end.
}

// Add adds count values of type t that lie back to back from offset on. They must not start before the last have ended.
func (b *LayoutBuilder) Add(t dtype.Type, offset, count int) {
	if count == 0 {
		return
	}
	if b.fields == 0 {
		b.first, b.run = t, t
	}
	if t != b.run || offset != b.end {
		b.digest = b.withRun()
		b.run, b.runFrom = t, offset
		b.mixed = true
	}
	// This is the alignment of 64-bit platforms. It only decides the form, so every platform must use the same.
	alignment := t.Part().Size()
	b.alignment = max(b.alignment, alignment)
	b.irregular = b.irregular || offset != alignDown(b.end+alignment-1, alignment)
	for i := b.fields; i < min(b.fields+count, fieldsBits/typeBits); i++ {
		b.list |= uint64(t+1) << (i * typeBits)
	}
	b.fields += count
	b.end = offset + count*t.Size()
}

func (b *LayoutBuilder) withRun() uint64 {
	return Digest(Digest(Digest(b.digest, uint64(b.run)), uint64(b.runFrom)), uint64(b.end))
}

// Finish returns the type and the layout of a call on elements of size bytes, which is at most MaxLayoutSize.
// An element that is one value and nothing else is that value's type.
func (b *LayoutBuilder) Finish(size int) (dtype.Type, Layout) {
	isArray := b.fields > 0 && !b.mixed && b.end == size
	alignment := max(b.alignment, 1)
	switch {
	case isArray && b.fields == 1:
		return b.first, 0
	case isArray:
		return dtype.U8, newLayout(arrayForm, uint64(b.first), size)
	case !b.irregular && b.fields <= fieldsBits/typeBits && size == alignDown(b.end+alignment-1, alignment):
		return dtype.U8, newLayout(listForm, b.list, size)
	}
	return dtype.U8, newLayout(digestForm, b.withRun()>>(64-fieldsBits), size)
}
