package plan

import (
	"fmt"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// Signature identifies a call. Every message carries one, and ranks that have
// made the same calls have equal signatures. The layout is part of the wire version.
type Signature struct {
	// Data is count:48, type:8, op:8.
	Data uint64
	// History is a digest of this call, of whatever about it has no field, and of
	// all earlier calls. Through it, a rank that only sent learns of a mismatch.
	History uint64
	// Call is sequence:32, root:20, collective:6, algorithm:4, protocol:2. A fused
	// all-reduce has the number of its calls for a root, an uneven call has
	// UnevenRoot, and a send has its tag for a sequence number.
	Call uint64
}

// DataWord returns a signature's Data.
func DataWord(count int, t dtype.Type, op dtype.Op) uint64 {
	return uint64(count)<<16 | uint64(t)<<8 | uint64(op)
}

// CallWord returns a signature's Call.
func CallWord(seq uint32, root int, c tuning.Collective, a tuning.Algorithm, p tuning.Protocol) uint64 {
	return uint64(seq)<<32 | uint64(root)<<12 | uint64(c)<<6 | uint64(a)<<2 | uint64(p)
}

// MaxRoot is the largest root that a signature holds.
const MaxRoot = 1<<20 - 1

// VVariantRoot marks the uneven form of a collective. None that has one has a root.
const VVariantRoot = 1

// Digest adds a word to a digest. If just one of the two differs, so does the result.
func Digest(digest, word uint64) uint64 {
	x := (digest + word + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// Seq is the call's number on its communicator. It starts at 1 and wraps.
func (s *Signature) Seq() uint32 { return uint32(s.Call >> 32) }

// Root is the call's root, or 0.
func (s *Signature) Root() int { return int(s.Call >> 12 & MaxRoot) }

// Collective is the operation that was called.
func (s *Signature) Collective() tuning.Collective { return tuning.Collective(s.Call >> 6 & 63) }

// Algorithm is the one that the call uses.
func (s *Signature) Algorithm() tuning.Algorithm { return tuning.Algorithm(s.Call >> 2 & 15) }

// Protocol is the one that the call uses.
func (s *Signature) Protocol() tuning.Protocol { return tuning.Protocol(s.Call & 3) }

// IsVVariant reports whether the call is an uneven form.
func (s *Signature) IsVVariant() bool {
	return s.Root() == VVariantRoot && s.Collective().HasVVariant()
}

// Count is the elements in the buffer, or in one block. An uneven call has those
// of all blocks, or 0 for all-to-all, whose ranks need not agree on any.
func (s *Signature) Count() int { return int(s.Data >> 16) }

// Type is that of an element.
func (s *Signature) Type() dtype.Type { return dtype.Type(s.Data >> 8) }

// Op is the reduction, if the collective has one.
func (s *Signature) Op() dtype.Op { return dtype.Op(s.Data) }

// Name is the call as errors refer to it: "all-reduce #41".
func (s *Signature) Name() string { return fmt.Sprintf("%v #%d", s.Collective(), s.Seq()) }

// Elements is the count and type as errors show them: "1000 × int32".
func (s *Signature) Elements() string { return fmt.Sprintf("%d × %v", s.Count(), s.Type()) }

// Reached reports whether wrapping counter n has reached target.
func Reached(n, target uint32) bool { return int32(n-target) >= 0 }
