package comm

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/tune"
)

// Buffer is a slice without its type.
type Buffer struct {
	Data  unsafe.Pointer
	Count int
}

// AllReduce leaves the reduction of all ranks' src in every rank's dst.
func (c *Comm) AllReduce(ctx context.Context, dst, src Buffer, t dtype.Type, op dtype.Op) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	c.seq++

	size := t.Size()
	bytes := src.Count * size
	kernel, defined := kernels.For(c.tier, t, op)
	switch {
	case ctx == nil:
		return c.refuse(tuning.AllReduce, errNilContext)
	case !defined:
		return c.refuse(tuning.AllReduce, fault.New(errcode.InvalidArgument, "%v is not an op for %v", op, t))
	case dst.Count != src.Count:
		return c.refuse(tuning.AllReduce, fault.New(errcode.InvalidArgument, "dst has %d elements and src has %d", dst.Count, src.Count))
	case dst.Data != src.Data && overlap(dst.Data, src.Data, bytes):
		return c.refuse(tuning.AllReduce, fault.New(errcode.InvalidArgument, "dst overlaps src without being the same buffer"))
	}

	choice := c.tuner.AllReduce(int64(bytes))
	call := engine.Call{
		Signature: plan.Sign(c.seq, tuning.AllReduce, choice.Algorithm, choice.Protocol, src.Count, t, op),
		Protocol:  choice.Protocol,
		Dst:       dst.Data, Src: src.Data, Count: src.Count, Size: size,
		Type: t, Op: op, Reduce: kernel,
		// In place, the lines to be written have just been read into the cache.
		Stream: choice.Stream && dst.Data != src.Data,
	}
	err := c.group.Enter(ctx, call.Signature)
	if err == nil {
		err = c.runAllReduce(&call, choice)
	}
	return c.group.Leave(err)
}

func (c *Comm) runAllReduce(call *engine.Call, choice tune.Choice) error {
	c.engine.Begin()
	switch {
	case choice.Algorithm == tuning.OneShot && c.engine.FitsOneMessage(call):
		return c.engine.Small(call)
	case c.size == 1 && call.Dst == call.Src:
		return nil
	case choice.Direct && c.size > 1:
		if ran, err := c.engine.Direct(c.direct, c.barrier, call); ran || err != nil {
			return err
		}
	}
	return c.engine.Run(c.allReduce[choice.Algorithm], call)
}

// Barrier returns once all ranks have entered it.
func (c *Comm) Barrier(ctx context.Context) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	c.seq++
	if ctx == nil {
		return c.refuse(tuning.Barrier, errNilContext)
	}
	// Its messages are bare headers, which are alike in every protocol.
	call := engine.Call{Signature: plan.Sign(c.seq, tuning.Barrier, 0, tuning.LL, 0, 0, 0), Protocol: tuning.LL}
	err := c.group.Enter(ctx, call.Signature)
	if err == nil {
		c.engine.Begin()
		err = c.engine.Run(c.barrier, &call)
	}
	return c.group.Leave(err)
}

// refuse fails the communicator over a bad argument, since the peers have made their calls.
func (c *Comm) refuse(collective tuning.Collective, err *fault.Error) error {
	name := plan.Sign(c.seq, collective, 0, 0, 0, 0, 0).Name()
	return c.group.Fail(err.In("%s on rank %d", name, c.rank).Blaming(c.rank))
}

func overlap(a, b unsafe.Pointer, bytes int) bool {
	return uintptr(a) < uintptr(b)+uintptr(bytes) && uintptr(b) < uintptr(a)+uintptr(bytes)
}
