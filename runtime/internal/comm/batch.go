package comm

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/p2p"
)

var (
	errSpent      = fault.New(errcode.InvalidUsage, "a group's communicator was used after its record function returned")
	errUnfinished = errors.New("it did not return")
)

// batch is the calls of one group. Whatever goes wrong while it is recorded
// fails the communicator, because the other ranks may have made their calls.
type batch struct {
	comm *Comm
	// state is even, and goes up by 2 when a recording ends. It is 1 more while
	// a call is being recorded, and that call then owns the rest. It is atomic.
	state uint32

	collectives []Request
	transfers   p2p.Batch
	uses        []use // kept so that checkOverlaps does not allocate

	ctx context.Context
	// cancel ends ctx, once a call has brought a context of its own.
	cancel   context.CancelCauseFunc
	watching []watch
}

type watch struct {
	done <-chan struct{}
	stop func() bool
}

// Recorder records calls until its record function returns. The zero value is none.
type Recorder struct {
	batch *batch
	state uint32
}

// Exists reports whether r was given to a record function.
func (r Recorder) Exists() bool { return r.batch != nil }

// admit lets one call at the batch, which must then call leave. A second
// goroutine fails the group, since the order of its calls would be left to chance.
func (r Recorder) admit() error {
	switch b := r.batch; {
	case atomic.CompareAndSwapUint32(&b.state, r.state, r.state+1):
		return nil
	case atomic.LoadUint32(&b.state)-r.state > 1:
		return errSpent
	default:
		return b.comm.refuse(fault.New(errcode.InvalidUsage, "two goroutines recorded calls at once"), "group")
	}
}

func (r Recorder) leave() { memops.StoreRelease(&r.batch.state, r.state) }

// Record checks a call and keeps it for later.
func (r Recorder) Record(ctx context.Context, call *Request) error {
	if err := r.admit(); err != nil {
		return err
	}
	defer r.leave()
	b := r.batch
	bad := b.comm.check(call)
	if ctx == nil {
		bad = errNilContext
	}
	if bad != nil {
		// The first call may be the only one.
		if len(b.collectives)+len(b.transfers.Ops) == 0 {
			return b.comm.refuse(bad, "%v", call.Collective)
		}
		return b.comm.refuse(bad, "%v in a group", call.Collective)
	}
	b.watch(ctx)
	if call.isTransfer() {
		b.transfers.Ops = append(b.transfers.Ops, p2p.Op{})
		call.asOp(&b.transfers.Ops[len(b.transfers.Ops)-1])
		return nil
	}
	b.collectives = append(b.collectives, *call)
	if kept := &b.collectives[len(b.collectives)-1]; call.Uneven {
		kept.DstCounts, kept.SrcCounts = slices.Clone(call.DstCounts), slices.Clone(call.SrcCounts)
	}
	return nil
}

// Nest runs a record function on behalf of the one that is running.
func (r Recorder) Nest(ctx context.Context, record func(Recorder) error) error {
	if err := r.admit(); err != nil {
		return err
	}
	bad := checkRecord(ctx, record)
	if bad == nil {
		r.batch.watch(ctx)
	}
	r.leave()
	if bad != nil {
		return r.batch.comm.refuse(bad, "group")
	}
	if cause := record(r); cause != nil {
		return r.batch.comm.abandon(cause)
	}
	return nil
}

func checkRecord(ctx context.Context, record func(Recorder) error) *fault.Error {
	switch {
	case ctx == nil:
		return errNilContext
	case record == nil:
		return invalid("the record function is nil")
	}
	return nil
}

func (c *Comm) abandon(cause error) error {
	// A wrapper, such as the C library, reports the bad arguments that it finds through a record function.
	if errors.Is(cause, errcode.InvalidArgument) {
		return c.refuse(fault.New(errcode.InvalidArgument, "%w", cause), "a call")
	}
	return c.group.Fail(fault.New(errcode.Aborted, "the record function of rank %d failed: %w", c.rank, cause).Blaming(c.rank))
}

// watch has a call's own context end the whole batch.
func (b *batch) watch(ctx context.Context) {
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
func (b *batch) unwatch() {
	if b.cancel == nil {
		return
	}
	for _, w := range b.watching[1:] {
		w.stop()
	}
	b.cancel(nil)
	b.cancel, b.watching = nil, nil
}

// record fills an empty batch. After an error, none of its calls may be made.
func (b *batch) record(ctx context.Context, record func(Recorder) error) (err error) {
	c := b.comm
	if bad := checkRecord(ctx, record); bad != nil {
		return c.refuse(bad, "group")
	}
	b.ctx = ctx
	r, cause := Recorder{b, atomic.LoadUint32(&b.state)}, errUnfinished
	defer func() {
		for !atomic.CompareAndSwapUint32(&b.state, r.state, r.state+2) {
			runtime.Gosched() // another goroutine is still recording
		}
		b.transfers.Context = b.ctx
		if cause != nil {
			err = c.abandon(cause)
		} else if failure := c.group.Failure(); failure != nil {
			err = failure
		} else if bad := b.checkOverlaps(); bad != nil {
			err = c.refuse(bad, "group")
		}
		if err != nil {
			b.empty()
		}
	}()
	cause = record(r)
	return nil
}

// empty makes a batch whose calls have ended ready to be recorded again.
func (b *batch) empty() {
	b.unwatch()
	clear(b.collectives)
	clear(b.transfers.Ops)
	b.collectives, b.transfers.Ops = b.collectives[:0], b.transfers.Ops[:0]
	b.ctx, b.transfers.Context, b.transfers.Awaited = nil, nil, nil
}

// Group records calls and makes them on this goroutine, as far as they allow.
func (c *Comm) Group(ctx context.Context, record func(Recorder) error) (err error) {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	b := &c.grouped
	if err := b.record(ctx, record); err != nil {
		return err
	}
	switch collectives, transfers := len(b.collectives) > 0, len(b.transfers.Ops) > 0; {
	case collectives == transfers:
		err = c.start(b).Wait()
	case transfers:
		err = c.endpoint.Run(&b.transfers)
	default:
		if err = c.takeTurn(b.ctx, b.collectives[0].Collective); err == nil {
			err = c.runAll(b.ctx, b.collectives)
		}
	}
	b.empty()
	return err
}

// Start records calls and has other goroutines make them.
func (c *Comm) Start(ctx context.Context, record func(Recorder) error) *Work {
	if err := c.acquire(); err != nil {
		return Failed(err)
	}
	defer c.release()
	b := &batch{comm: c}
	if err := b.record(ctx, record); err != nil {
		return Failed(err)
	}
	return c.start(b)
}
