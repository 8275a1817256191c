package ccl

import (
	"context"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Work is a handle on the calls that one [Comm.Start] began, like an MPI_Request. Its methods
// are safe from any goroutine.
type Work struct{ inner comm.Work }

// Start begins a group of calls, and returns without waiting for them:
//
//	work := c.Start(ctx, func(g *ccl.Comm) error {
//		return ccl.AllReduce(ctx, g, grads, grads, ccl.Avg)
//	})
//	computeNextLayer()
//	err := work.Wait()
//
// Start calls record at once. The calls that record makes on g are only recorded, and start
// together when it returns. They complete whether or not anybody waits. Leave their buffers
// alone until then. Only one goroutine may use g, and only until record returns.
//
// Collectives run in the order of issue, so one may read an earlier one's result. Sends and
// receives run concurrently with them. It is therefore an error if a receive's buffer overlaps
// any other buffer of the group, or if a send's buffer overlaps a collective's dst.
//
// Consecutive small all-reduces of one type and op are fused into one call, unless one reads
// an earlier one's dst. All ranks must group them alike, or they get a Mismatch. Error
// messages count fused all-reduces as one call.
//
// If record returns an error, no call is made, and the communicator fails on all ranks. The
// code is Aborted, unless record's error is an InvalidArgument. The communicator also fails if
// ctx, or a recorded call's context, ends while a collective or a send is pending. If only
// receives are left, they end as [Recv] describes.
//
// No timeout runs for a send or a receive until the program waits for it or closes, so a receive may stay
// open for a whole job. Start is safe from any goroutine if it records no collective.
func (c *Comm) Start(ctx context.Context, record func(g *Comm) error) *Work {
	w := c.newWork()
	if c.recording() {
		w.inner.Fail(notInGroup("Start"))
	} else {
		c.unwrap().Start(ctx, c.adapt(record), &w.inner)
	}
	return w
}

// Group is [Comm.Start] followed by [Work.Wait], like ncclGroupStart and ncclGroupEnd. Groups
// nest: called on the g of a record function, Group adds its calls to that group.
func (c *Comm) Group(ctx context.Context, record func(g *Comm) error) error {
	if !c.recording() {
		return public(c.unwrap().Group(ctx, c.adapt(record)), "")
	}
	return public(c.recorder.Nest(ctx, c.adapt(record)), "")
}

// adapt wraps a record function so that it gets its g.
func (c *Comm) adapt(record func(g *Comm) error) func(call.Recorder) error {
	if record == nil {
		return nil
	}
	return func(r call.Recorder) error {
		if c.recording() {
			return record(c)
		}
		g := c.groups.take()
		g.inner = c.inner
		g.recorder = r
		return record(g)
	}
}

func (c *Comm) newWork() *Work {
	if c == nil {
		return new(Work)
	}
	return c.works.take()
}

// recording reports whether c is the g of a record function.
func (c *Comm) recording() bool { return c != nil && c.recorder.Exists() }

func notInGroup(name string) error {
	return fault.New(errcode.InvalidUsage, "%s cannot be part of a group", name)
}

func (w *Work) unwrap() *comm.Work {
	if w == nil || w.inner.IsZero() {
		failed := new(comm.Work)
		failed.Fail(fault.New(errcode.InvalidArgument, "the work is nil or did not come from Start"))
		return failed
	}
	return &w.inner
}

// Test reports whether all the calls have ended, like MPI_Test. It first advances
// them as far as they go without waiting. Wait then returns their error.
func (w *Work) Test() bool { return w.unwrap().Test() }

// Wait returns once all the calls have ended, with the first error.
func (w *Work) Wait() error { return public(w.unwrap().Wait(), "") }

// Done returns a channel that is closed once all the calls have ended. It hands the calls to a
// background goroutine. For small calls Wait and Test are much faster, because they do the
// work on the caller's goroutine.
//
// Asking for the channel counts as waiting, so the timeouts run. For receives they start again
// whenever this rank ends another call, since a program may only be selecting on the channel.
func (w *Work) Done() <-chan struct{} { return w.unwrap().Done() }

// Live waits for the work, and returns the ranks that took part in its last collective, in
// ascending order. After an error it returns nil.
func (w *Work) Live() []int { return w.unwrap().Live() }
