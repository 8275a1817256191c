package ccl

import (
	"context"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// The wildcards of a receive.
const (
	AnySource = call.AnySource
	AnyTag    = call.AnyTag
)

// NoPeer is the peer of a send or a receive that does nothing, like MPI_PROC_NULL. It serves the edges of a grid.
// A receive from it leaves its buffer alone, and reports an empty message from NoPeer with AnyTag.
const NoPeer = call.NoPeer

// Envelope holds the sender and the tag of a received message.
type Envelope struct{ Rank, Tag int }

// Status describes a message, like an MPI_Status.
type Status struct {
	Rank, Tag int
	// Count is the number of elements, and Bytes is their size together.
	Count, Bytes int
	// Type is the element type. It is uint8 for a struct or an array.
	Type dtype.Type
}

// Send sends buf to peer, which may be this rank, with tag 0. It returns once buf may be
// reused. Messages to one peer are matched in order, but are not ordered with collectives.
//
// A message of up to the eager limit is sent at once, and a longer one waits for its receive;
// docs/messages.md gives the sizes. So two ranks that both send a long message first deadlock.
// [SendRecv], or a send and a receive in one [Comm.Group], is safe at any size.
//
// Sends and receives are safe from any goroutine, also beside a collective.
func Send[T any](ctx context.Context, c *Comm, buf []T, peer int) error {
	return SendTagged(ctx, c, buf, peer, 0)
}

// Recv fills buf with the next message with tag 0 from peer, or from AnySource.
// The message must have buf's type and length.
//
// If ctx ends before a message has matched, only this receive fails, and the message is left for a
// later one. Once a message has matched, the receive finishes in spite of ctx, unless its sender stalls.
func Recv[T any](ctx context.Context, c *Comm, buf []T, peer int) error {
	return RecvTagged(ctx, c, buf, peer, 0, nil)
}

// SendTagged is Send with a tag from 0 to math.MaxInt32.
func SendTagged[T any](ctx context.Context, c *Comm, buf []T, peer, tag int) error {
	args := call.Args{Collective: tuning.Send, Peer: peer, Tag: tag}
	return c.do(ctx, withBuffers(&args, buf, buf))
}

// RecvTagged is [Recv] for the next message with the given tag, which may be AnyTag. Earlier
// messages with other tags are kept until they are received. If from is not nil,
// it gets the message's sender and tag by the time that the call, or its group, has ended.
//
// A receive from AnySource fails if all other ranks are gone. With recovery on, one such receive also
// fails with RankFailed for each rank that dies, after that rank's last message. The communicator stays usable.
func RecvTagged[T any](ctx context.Context, c *Comm, buf []T, peer, tag int, from *Envelope) error {
	args := call.Args{Collective: tuning.Recv, Peer: peer, Tag: tag, From: (*call.Envelope)(from)}
	return c.do(ctx, withBuffers(&args, buf, buf))
}

// RecvUpTo is [RecvTagged] for a message of at most len(buf) elements. It fills the start of buf.
// status gets the count, the sender and the tag by the time that the call, or its group, has ended.
//
// A longer message gives a Mismatch error that ends only this receive. status
// then describes the message, which is left for a later receive.
func RecvUpTo[T any](ctx context.Context, c *Comm, buf []T, peer, tag int, status *Status) error {
	args := call.Args{Collective: tuning.Recv, Match: call.UpTo, Peer: peer, Tag: tag, Status: (*call.MessageStatus)(status)}
	return c.do(ctx, withBuffers(&args, buf, buf))
}

// Probe waits for a message as [RecvTagged] does, and describes it in status without receiving it. The next
// receive with status.Rank and status.Tag gets that message, unless another goroutine's comes first.
// To look without waiting, call Probe in [Comm.Start] and use [Work.Test].
func (c *Comm) Probe(ctx context.Context, peer, tag int, status *Status) error {
	return c.do(ctx, &call.Args{Collective: tuning.Recv, Match: call.Probe, Type: dtype.U8, Peer: peer, Tag: tag, Status: (*call.MessageStatus)(status)})
}

// SendRecv sends out to the rank to while it receives in from the rank from, like MPI_Sendrecv. It is safe at any size.
// Either rank may be NoPeer. If out and in are the same slice, the received message replaces the sent one.
func SendRecv[T any](ctx context.Context, c *Comm, out []T, to int, in []T, from int) error {
	return SendRecvTagged(ctx, c, out, to, 0, in, from, 0)
}

// SendRecvTagged is [SendRecv] with a tag for each message.
func SendRecvTagged[T any](ctx context.Context, c *Comm, out []T, to, sendTag int, in []T, from, recvTag int) error {
	var calls [2]call.Args
	send, receive := withBuffers(&calls[0], out, out), withBuffers(&calls[1], in, in)
	send.Collective, send.Peer, send.Tag = tuning.Send, to, sendTag
	receive.Collective, receive.Peer, receive.Tag = tuning.Recv, from, recvTag
	send.Replaced = send.Src == receive.Dst && from != NoPeer
	if !c.recording() {
		return public(c.unwrap().Exchange(ctx, calls[:]), "")
	}
	if err := c.do(ctx, send); err != nil {
		return err
	}
	return c.do(ctx, receive)
}
