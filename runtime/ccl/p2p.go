package ccl

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// The wildcards of a receive.
const (
	AnySource = call.AnySource
	AnyTag    = call.AnyTag
)

// Envelope holds the sender and the tag of a received message.
type Envelope struct{ Rank, Tag int }

// Send sends buf to peer, which may be this rank, with tag 0. It returns once buf may be
// reused. Messages to one peer arrive in order, but are not ordered with collectives.
//
// A message that fits the buffer between the two ranks is sent at once, and a larger one waits
// for the receiver; docs/collectives.md gives the sizes. So two ranks that both send first can
// deadlock. A send and a receive in one [Comm.Group] are safe at any size.
func Send[T any](ctx context.Context, c *Comm, buf []T, peer int) error {
	return SendTagged(ctx, c, buf, peer, 0)
}

// Recv fills buf with the next message with tag 0 from peer, or from AnySource.
// The message must have buf's type and length.
func Recv[T any](ctx context.Context, c *Comm, buf []T, peer int) error {
	return RecvTagged(ctx, c, buf, peer, 0, nil)
}

// SendTagged is Send with a tag from 0 to math.MaxInt32.
func SendTagged[T any](ctx context.Context, c *Comm, buf []T, peer, tag int) error {
	args := call.Args{Collective: tuning.Send, Peer: peer, Tag: tag}
	return c.do(ctx, withBuffers(&args, buf, buf))
}

// RecvTagged is [Recv] for the next message with the given tag, which may be AnyTag. Earlier
// messages with other tags are kept on the heap until they are received. If from is not nil,
// it gets the message's sender and tag by the time that the call, or its group, has ended.
//
// A receive from AnySource fails for lack of senders only when all other ranks are gone.
func RecvTagged[T any](ctx context.Context, c *Comm, buf []T, peer, tag int, from *Envelope) error {
	args := call.Args{Collective: tuning.Recv, Peer: peer, Tag: tag, From: (*call.Envelope)(from)}
	return c.do(ctx, withBuffers(&args, buf, buf))
}
