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

// Count converts one of a call's counts to the caller's elements. Elements of no size cannot be counted, and give 0.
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

// Elements returns the caller's count of elements in a call with the given Data word and layout,
// and that count and type as errors show them: "1000 × int32" or "10 × {float64, int32}".
func Elements(data uint64, l Layout) (count int, text string) {
	s := Signature{Data: data}
	if l == 0 {
		return s.Count(), s.Elements()
	}
	count = l.Count(s.Count())
	return count, fmt.Sprintf("%d × %v", count, l)
}
