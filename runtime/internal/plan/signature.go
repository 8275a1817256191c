package plan

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// Signature identifies a call. Every message carries one, and ranks that have
// made the same calls have equal signatures. The layout is part of the wire version.
type Signature struct {
	// Data holds the count in 48 bits, then the type and the op in 8 bits each. See SetLayout for a collective on structs.
	Data uint64
	// History is a digest of this call, including the arguments that have no field
	// here, and of all earlier calls. A rank that only sent in a mismatched call
	// therefore notices the mismatch when it next receives.
	History uint64
	// Call holds the sequence number in 32 bits, the root in 20, the collective
	// in 6, the algorithm in 4 and the protocol in 2. In place of a root, a fused
	// all-reduce has the number of its calls. A v-variant adds VVariantFlag to its root.
	// A send has its tag in place of the sequence number.
	Call uint64
}

// DataWord returns a signature's Data.
func DataWord(count int, t dtype.Type, op dtype.Op) uint64 {
	return uint64(count)<<16 | uint64(t)<<8 | uint64(op)
}

// layoutMark is the bit of Data's type that says that SetLayout has been called. The type's other bits then hold a width.
const layoutMark = 0x80

// SetLayout makes the signature of a collective on bytes show the layout of their elements, so that errors can
// describe any rank's call from its signature alone. History must already cover the layout.
//
// The count's 48 bits get the number of elements, followed by their size in as few bits as that needs. The low half
// of History gets the rest of the layout. Later calls have the whole digest again.
func (s *Signature) SetLayout(l Layout) {
	width := bits.Len(uint(l.Size()))
	s.Data = (uint64(l.Count(s.Count()))<<width|uint64(l.Size()))<<16 | uint64(layoutMark|width)<<8 | uint64(s.Op())
	s.History = s.History&^math.MaxUint32 | uint64(l)>>32
}

// Layout returns what SetLayout was given, or 0.
func (s *Signature) Layout() Layout {
	if !s.hasLayout() {
		return 0
	}
	_, size := s.elements()
	return Layout(s.History<<32 | size)
}

func (s *Signature) hasLayout() bool { return s.Data>>8&layoutMark != 0 }

func (s *Signature) elements() (count, size uint64) {
	width := s.Data >> 8 & (layoutMark - 1)
	return s.Data >> 16 >> width, s.Data >> 16 & (1<<width - 1)
}

// CallWord returns a signature's Call.
func CallWord(seq uint32, root int, c tuning.Collective, a tuning.Algorithm, p tuning.Protocol) uint64 {
	return uint64(seq)<<32 | uint64(root)<<12 | uint64(c)<<6 | uint64(a)<<2 | uint64(p)
}

// MaxRoot is the largest root that a signature holds.
const MaxRoot = 1<<20 - 1

// VVariantFlag is set in the root field of a v-variant, such as AllGatherV. It is above every rank.
const VVariantFlag = 1 << 19

// Digest adds a word to a digest. Changing exactly one of its arguments always changes the result.
func Digest(digest, word uint64) uint64 {
	x := (digest + word + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// Seq is the call's number on its communicator. It starts at 1 and wraps.
func (s *Signature) Seq() uint32 { return uint32(s.Call >> 32) }

// Root is the call's root, or 0.
func (s *Signature) Root() int {
	if s.IsVVariant() {
		return s.rootField() - VVariantFlag
	}
	return s.rootField()
}

func (s *Signature) rootField() int { return int(s.Call >> 12 & MaxRoot) }

// Collective is the operation that was called.
func (s *Signature) Collective() tuning.Collective { return tuning.Collective(s.Call >> 6 & 63) }

// Algorithm is the algorithm that the call uses.
func (s *Signature) Algorithm() tuning.Algorithm { return tuning.Algorithm(s.Call >> 2 & 15) }

// Protocol is the protocol that the call uses.
func (s *Signature) Protocol() tuning.Protocol { return tuning.Protocol(s.Call & 3) }

// IsVVariant reports whether the call is a v-variant, whose blocks may differ in length.
func (s *Signature) IsVVariant() bool {
	return s.rootField() >= VVariantFlag && s.Collective().HasVVariant()
}

// Count is the number of elements in the buffer, or in one block. For a v-variant it
// is the total of all blocks, except that it is 0 if the ranks have no count in common; see HasPairCounts.
// As in a call's arguments, elements with a layout count as bytes.
func (s *Signature) Count() int {
	if s.hasLayout() {
		count, size := s.elements()
		return int(count * size)
	}
	return int(s.Data >> 16)
}

// Type is the element type. It is uint8 for elements with a layout.
func (s *Signature) Type() dtype.Type {
	if s.hasLayout() {
		return dtype.U8
	}
	return dtype.Type(s.Data >> 8)
}

// Op is the reduction, if the collective has one.
func (s *Signature) Op() dtype.Op { return dtype.Op(s.Data) }

// Name is the call as errors refer to it: "all-reduce #41".
func (s *Signature) Name() string { return fmt.Sprintf("%v #%d", s.Collective(), s.Seq()) }

// Elements is the count and type as errors show them: "1000 × int32".
func (s *Signature) Elements() string {
	_, text := Elements(s.Data, s.Layout())
	return text
}

// Reached reports whether a counter n, which may wrap round, has reached target.
func Reached(n, target uint32) bool { return int32(n-target) >= 0 }
