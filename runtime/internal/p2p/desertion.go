package p2p

import (
	"errors"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// desertion is the error of the ops that need one rank, or any for AnySource.
type desertion struct {
	rank int
	err  *fault.Error
}

func (d *desertion) Error() string { return d.err.Error() }

// survives reports whether the loss of a rank leaves the communicator usable.
func (e *Endpoint) survives() bool { return e.group.Recovers() && e.group.AsyncError() == nil }

// handle fails the communicator or, with recovery on, only the ops that need a rank that has gone.
func (e *Endpoint) handle(err error) {
	d, _ := errors.AsType[*desertion](err)
	if lost, ok := errors.AsType[*transport.Lost](err); ok {
		var call any = "recv from any rank"
		for op, rank := range e.pending {
			if rank == lost.Peer {
				call = op
				break
			}
		}
		d = &desertion{lost.Peer, e.group.Loss(lost, call)}
	}
	switch {
	case d == nil:
		e.fail(fault.From(err))
	case !e.survives(), d.err.Code == errcode.System: // the peer would go on waiting for a rank that cannot connect
		e.fail(d.err)
	default:
		e.drop(d)
	}
}

// drop ends the ops of a desertion. Their batches report it once their other ops have ended too.
func (e *Endpoint) drop(d *desertion) {
	var ops []*Op
	for op, rank := range e.pending {
		if rank == d.rank {
			ops = append(ops, op)
		}
	}
	e.recvs = slices.DeleteFunc(e.recvs, func(op *Op) bool { return op.Peer == d.rank })
	if d.rank == AnySource {
		e.anyone = 0
	} else {
		e.held = slices.DeleteFunc(e.held, func(m *message) bool { return m == e.peers[d.rank].incoming })
		e.peers[d.rank] = peer{}
	}
	for _, op := range ops {
		op.batch.err = d.err
		e.finish(op)
	}
}
