package comm

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transfer"
)

var errSpent = fault.New(errcode.InvalidUsage, "a group's communicator was used after its record function returned")

var errUnfinished = errors.New("it did not return")

// recording is the calls of one group.
type recording struct {
	collectives []Request
	transfers   transfer.Batch
}

// Batch records calls while a record function runs.
type Batch struct {
	comm *Comm
	// mu guards the rest until the batch is spent.
	mu sync.Mutex
	recording
	spent bool
	err   error // the first bad call

	ctx context.Context
	// cancel ends ctx, once a call has brought a context of its own.
	cancel   context.CancelCauseFunc
	watching []watch
}

type watch struct {
	done <-chan struct{}
	stop func() bool
}

// admit locks the batch for one call, whatever it returns. A second goroutine fails it, since the
// order of its calls would be left to chance.
func (b *Batch) admit() error {
	alone := b.mu.TryLock()
	if !alone {
		b.mu.Lock()
	}
	if b.spent {
		return errSpent
	}
	if !alone && b.err == nil {
		b.err = b.comm.refuse(fault.New(errcode.InvalidUsage, "two goroutines recorded calls at once"), "group")
	}
	return b.err
}

// Nest runs a record function on behalf of the one that is running.
func (b *Batch) Nest(ctx context.Context, record func(*Batch) error) error {
	err := b.admit()
	if bad := checkRecord(ctx, record); err == nil && bad != nil {
		b.err = b.comm.refuse(bad, "group")
		err = b.err
	} else if err == nil {
		b.watch(ctx)
	}
	b.mu.Unlock()
	if err != nil {
		return err
	}
	cause := record(b)
	defer b.mu.Unlock()
	if err = b.admit(); err == nil && cause != nil {
		b.err = b.comm.abandon(cause)
		err = b.err
	}
	return err
}

func checkRecord(ctx context.Context, record func(*Batch) error) *fault.Error {
	switch {
	case ctx == nil:
		return errNilContext
	case record == nil:
		return invalid("the record function is nil")
	}
	return nil
}

// abandon fails the communicator over a record function, since the other ranks may have made their calls.
func (c *Comm) abandon(cause error) error {
	return c.group.Fail(fault.New(errcode.Aborted, "the record function of rank %d failed: %w", c.rank, cause).Blaming(c.rank))
}

// Record checks a call and keeps it for later.
func (b *Batch) Record(ctx context.Context, r *Request) error {
	defer b.mu.Unlock()
	if err := b.admit(); err != nil {
		return err
	}
	bad := b.comm.check(r)
	if ctx == nil {
		bad = errNilContext
	}
	if bad != nil {
		b.err = b.comm.refuse(bad, "%v in a group", r.Collective)
		return b.err
	}
	b.watch(ctx)
	if r.isTransfer() {
		b.transfers.Ops = append(b.transfers.Ops, transfer.Op{})
		r.asOp(&b.transfers.Ops[len(b.transfers.Ops)-1])
		return nil
	}
	b.collectives = append(b.collectives, *r)
	if kept := &b.collectives[len(b.collectives)-1]; r.Uneven {
		kept.DstCounts, kept.SrcCounts = slices.Clone(r.DstCounts), slices.Clone(r.SrcCounts)
	}
	return nil
}

// watch has a call's own context end the whole batch.
func (b *Batch) watch(ctx context.Context) {
	done := ctx.Done()
	if done == nil || done == b.ctx.Done() || slices.ContainsFunc(b.watching, func(w watch) bool { return w.done == done }) {
		return
	}
	if b.cancel == nil {
		b.watching = append(b.watching, watch{done: b.ctx.Done()})
		b.ctx, b.cancel = context.WithCancelCause(b.ctx)
	}
	cancel := b.cancel
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	b.watching = append(b.watching, watch{done, context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })})
}

// unwatch comes when all the batch's calls have ended.
func (b *Batch) unwatch() {
	for _, w := range b.watching {
		if w.stop != nil {
			w.stop()
		}
	}
	if b.cancel != nil {
		b.cancel(nil)
	}
}

// record runs a record function. If that fails or panics, so does the communicator.
func (c *Comm) record(ctx context.Context, into recording, record func(*Batch) error) (b *Batch, err error) {
	if bad := checkRecord(ctx, record); bad != nil {
		return nil, c.refuse(bad, "group")
	}
	b = &Batch{comm: c, recording: into, ctx: ctx}
	cause := errUnfinished
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spent, b.transfers.Context = true, b.ctx
		if err = b.err; err == nil && cause != nil {
			err = c.abandon(cause)
		}
		if err != nil {
			b.unwatch()
		}
	}()
	cause = record(b)
	return b, nil
}

// Group records calls and makes them on this goroutine, as far as they allow.
func (c *Comm) Group(ctx context.Context, record func(*Batch) error) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	b, err := c.record(ctx, c.spare, record)
	if err != nil {
		c.spare = recording{}
		return err
	}
	switch {
	case len(b.transfers.Ops) == 0:
		if len(b.collectives) > 0 {
			if err = c.takeTurn(b.ctx, b.collectives[0].Collective); err == nil {
				err = c.runAll(b.ctx, b.collectives)
			}
		} else if trouble := c.group.Trouble(); trouble != nil {
			err = trouble
		}
		b.unwatch()
	case len(b.collectives) == 0:
		err = c.endpoint.Run(&b.transfers)
		b.unwatch()
	default:
		err = c.start(b).Wait()
	}
	clear(b.collectives)
	clear(b.transfers.Ops)
	c.spare = recording{b.collectives[:0], transfer.Batch{Ops: b.transfers.Ops[:0]}}
	return err
}

// Start records calls and has other goroutines make them.
func (c *Comm) Start(ctx context.Context, record func(*Batch) error) *Work {
	if err := c.acquire(); err != nil {
		return Failed(err)
	}
	defer c.release()
	b, err := c.record(ctx, recording{}, record)
	if err != nil {
		return Failed(err)
	}
	return c.start(b)
}
