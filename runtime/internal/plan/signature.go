package plan

import (
	"fmt"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// Signature identifies a call. Every message carries one, and ranks that make
// the same call have equal signatures. The layout is part of the wire version.
type Signature struct {
	// Data is count:48, type:8, op:8.
	Data uint64
	// Call is sequence:32, root:20, collective:6, algorithm:4, protocol:2.
	Call uint64
}

// MaxCount is the most elements that a signature can describe.
const MaxCount = 1<<48 - 1

// Sign makes the signature of call number seq.
func Sign(seq uint32, c tuning.Collective, a tuning.Algorithm, p tuning.Protocol, count int, t dtype.Type, op dtype.Op) Signature {
	return Signature{
		Data: uint64(count)<<16 | uint64(t)<<8 | uint64(op),
		Call: uint64(seq)<<32 | uint64(c)<<6 | uint64(a)<<2 | uint64(p),
	}
}

// Seq is the call's number on its communicator. It starts at 1 and wraps.
func (s Signature) Seq() uint32 { return uint32(s.Call >> 32) }

// Collective is the operation that was called.
func (s Signature) Collective() tuning.Collective { return tuning.Collective(s.Call >> 6 & 63) }

// Name is the call as errors refer to it: "all-reduce #41".
func (s Signature) Name() string { return fmt.Sprintf("%v #%d", s.Collective(), s.Seq()) }

// Arguments is the call as its caller wrote it: "all-reduce(1000 × int32, sum)".
func (s Signature) Arguments() string {
	if s.Collective() == tuning.Barrier {
		return s.Collective().String()
	}
	return fmt.Sprintf("%v(%d × %v, %v)", s.Collective(), s.Data>>16, dtype.Type(s.Data>>8), dtype.Op(s.Data))
}

// Method is the way that the call is carried out: "Ring with Simple".
func (s Signature) Method() string {
	return fmt.Sprintf("%v with %v", tuning.Algorithm(s.Call>>2&15), tuning.Protocol(s.Call&3))
}

// Reached reports whether wrapping counter n has reached target.
func Reached(n, target uint32) bool { return int32(n-target) >= 0 }
