//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// callKinds is a set of the kinds of call that differ in how they wait and end. A probe counts as a receive.
type callKinds uint8

const (
	collectives callKinds = 1 << iota
	sends
	receives
)

func (k *call) isMessage() bool { return k.collective == tuning.Send || k.collective == tuning.Recv }

func (k *call) kinds() callKinds {
	switch {
	case k.form == C.SEND_RECV:
		return sends | receives
	case k.collective == tuning.Send:
		return sends
	case k.collective == tuning.Recv:
		return receives
	}
	return collectives
}

func kindsOf(calls []call) (all callKinds) {
	for i := range calls {
		all |= calls[i].kinds()
	}
	return all
}

// source returns the rank that a call with a receive takes its message from.
func (k *call) source() int {
	if k.form == C.SEND_RECV {
		return k.recvPeer
	}
	return k.root
}

// noMessage is the rank of a messageOutput whose receive has not matched.
const noMessage = -1

// messageOutput holds what a receive reports until that can be written to the caller's memory. One of its two places is nil.
type messageOutput struct {
	envelope      ccl.Envelope
	envelopePlace *C.gocclEnvelope_t
	status        ccl.Status
	statusPlace   *C.gocclStatus_t
}

// deliver follows the end of the receive. It writes nothing unless a message has matched. The output may be nil.
func (o *messageOutput) deliver() {
	switch {
	case o == nil:
	case o.envelope.Rank != noMessage:
		*o.envelopePlace = C.gocclEnvelope_t{C.int(o.envelope.Rank), C.int(o.envelope.Tag)}
	case o.status.Rank != noMessage:
		s := &o.status
		*o.statusPlace = C.gocclStatus_t{rank: C.int(s.Rank), tag: C.int(s.Tag), count: C.size_t(s.Count), bytes: C.size_t(s.Bytes), _type: C.gocclDataType_t(s.Type)}
	}
}

// readMessage reads the arguments that only sends and receives have, and returns how many elements the buffers have.
func (k *call) readMessage(a *C.call_t) (dst, src int) {
	// The buffer for NoPeer is ignored.
	if k.collective == tuning.Send && k.root != ccl.NoPeer {
		src = countOf(a.count)
	}
	r := a.receive
	if r == nil {
		return 0, src
	}
	k.form, k.recvPeer, k.recvTag = r.form, int(r.peer), int(r.tag)
	if r.from != nil || r.status != nil {
		k.output = &messageOutput{ccl.Envelope{Rank: noMessage}, r.from, ccl.Status{Rank: noMessage}, r.status}
	}
	if k.source() != ccl.NoPeer {
		dst = countOf(r.count)
	}
	return dst, src
}

// issueMessage is issue for sends and receives.
func issueMessage[T any](ctx context.Context, c *ccl.Comm, k *call, dst, src []T) error {
	var from *ccl.Envelope
	var status *ccl.Status
	if k.output != nil {
		from, status = &k.output.envelope, &k.output.status
	}
	switch {
	case k.form == C.SEND_RECV:
		return ccl.SendRecvTagged(ctx, c, src, k.root, k.tag, dst, k.recvPeer, k.recvTag)
	case k.form == C.UP_TO:
		return ccl.RecvUpTo(ctx, c, dst, k.root, k.tag, status)
	case k.form == C.PROBE:
		return c.Probe(ctx, k.root, k.tag, status)
	case k.collective == tuning.Recv:
		return ccl.RecvTagged(ctx, c, dst, k.root, k.tag, from)
	}
	return ccl.SendTagged(ctx, c, src, k.root, k.tag)
}

//export goTryProbe
func goTryProbe(t *C.thread_t, args *C.call_t, found *C.int) C.int {
	return communicators.with(t, args.comm, func(c *communicator) error {
		if err := put(found, "found", 0); err != nil {
			return err
		}
		if t.depth > 0 {
			return errorf(errcode.InvalidUsage, "gocclTryProbe cannot be part of a group")
		}
		var k call
		if err := k.read(c, args); err != nil {
			return err
		}
		err := new(work).start(context.Background(), []batch{{c, []call{k}}}).waitFor(context.Background(), 0, cancelReceives)
		if errors.Is(err, errTimeRanOut) {
			return nil
		}
		if err == nil {
			*found = 1
		}
		return err
	})
}
