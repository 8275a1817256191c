package call

import (
	"context"
	"math"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// The wildcards of a receive, and the peer of a send or receive that does nothing.
// They are far from any rank that arithmetic might give by mistake.
const (
	AnySource = math.MinInt32
	AnyTag    = math.MinInt32 + 1
	NoPeer    = math.MinInt32 + 2
)

// Match says what a receive does with the first message that has its source and tag.
type Match uint8

const (
	// Exact takes a message that has the buffer's type and length.
	Exact Match = iota
	// UpTo also takes a shorter one.
	UpTo
	// Probe only reports the message. It has no buffer.
	Probe
)

func (m Match) verb() string {
	if m == Probe {
		return "probe for a message"
	}
	return "recv"
}

// Envelope says which message a receive took.
type Envelope struct{ Rank, Tag int }

// MessageStatus is ccl.Status.
type MessageStatus struct {
	Rank, Tag    int
	Count, Bytes int
	Type         dtype.Type
}

// SkipNoPeer ends a checked send or receive if its peer is NoPeer, and reports whether it has.
func (a *Args) SkipNoPeer() bool {
	if a.Peer != NoPeer {
		return false
	}
	if a.From != nil {
		*a.From = Envelope{Rank: NoPeer, Tag: AnyTag}
	}
	if a.Status != nil {
		*a.Status = MessageStatus{Rank: NoPeer, Tag: AnyTag, Type: a.Type}
	}
	return true
}

// CheckExchange checks a send, a receive, or a send and then a receive. It returns what is wrong, and with which of the two.
func CheckExchange(ctx context.Context, calls []Args, ranks int) (*fault.Error, tuning.Collective) {
	first := &calls[0]
	if ctx == nil {
		return ErrNilContext, first.Collective
	}
	for i := range calls {
		if bad := calls[i].Check(0, ranks); bad != nil {
			return bad, calls[i].Collective
		}
	}
	if len(calls) == 2 && !first.Replaced && first.Peer != NoPeer && calls[1].Peer != NoPeer &&
		first.Src.Span(first.Type.Size()).Overlaps(calls[1].Dst.Span(calls[1].Type.Size())) {
		return Invalid("its buffer overlaps that of the send without being the same"), tuning.Recv
	}
	return nil, first.Collective
}
