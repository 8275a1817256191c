package p2p

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// frameKind says what a frame is for. It takes the place of a collective's algorithm in the signature.
type frameKind = tuning.Algorithm

const (
	// eagerFrame carries a message of up to the eager limit, or a piece of one.
	eagerFrame frameKind = iota
	// requestFrame announces a longer message, and is empty. Both ends number the requests on a link, from 0.
	requestFrame
	// clearFrame says that a request has been matched. It is empty, and has the request's number as its Data.
	clearFrame
	// dataFrame carries a piece of a longer message. Those messages follow each other in the order of their clear frames.
	dataFrame
)

// emptyProtocol is the protocol of a request or a clear frame.
const emptyProtocol = tuning.LL

// contents says what a message holds, or what a receive has room for.
type contents struct {
	data   uint64 // The count and the type, as a signature's Data.
	layout plan.Layout
}

// sign returns the signature of a frame. The layout takes the place of a collective's history, and the tag that of its sequence number.
func sign(kind frameKind, c contents, tag int, protocol tuning.Protocol) plan.Signature {
	return plan.Signature{Data: c.data, History: uint64(c.layout), Call: plan.CallWord(uint32(tag), 0, tuning.Send, kind, protocol)}
}

func contentsOf(s *plan.Signature) contents { return contents{s.Data, plan.Layout(s.History)} }

func (c contents) signature() *plan.Signature { return &plan.Signature{Data: c.data} }

func (c contents) bytes() int { return c.signature().Count() * c.signature().Type().Size() }

func (c contents) hasTypeOf(other contents) bool {
	return c.layout == other.layout && c.signature().Type() == other.signature().Type()
}

func (c contents) String() string {
	_, text := plan.Elements(c.data, c.layout)
	return text
}
