package device

import (
	"cmp"
	"context"
	"sync"

	"github.com/goccl/goccl/runtime/device/internal/cudaipc"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// ownPath is the data path of goccl's own backend for CUDA, under the watchdog's timeouts.
type ownPath struct {
	comm     *cudaipc.Comm
	device   *native.Device
	watchdog *watchdog
	// release frees the streams after a failure. Only its first call does anything.
	release func()
}

func (c *communicator) initOwnPath(ctx context.Context) error {
	w := c.watchdog
	p := &ownPath{comm: cudaipc.New(w.host, w.Watchdog, c.device), device: c.device, watchdog: w}
	p.release = sync.OnceFunc(func() { go p.comm.Release() })
	c.path = p
	w.awaited = func() diagnose.Blame { return diagnose.Blame{Ranks: p.comm.Awaited(), Omission: diagnose.LateOnDevice} }
	w.start(p, p.release)
	return p.comm.Connect(ctx, func(f func() error) error { return w.guard(ctx, initName, f) })
}

func (*ownPath) supports(calls []native.Call) *fault.Error { return calls[len(calls)-1].CheckOnReals() }

func (p *ownPath) poll() error { return p.comm.Poll() }

func (p *ownPath) issue(calls []native.Call, name string) error {
	w := p.watchdog
	if err := w.Check(); err != nil {
		return err
	}
	// The driver blocks only while a stream's queue is full, and the release after a failure ends that.
	w.callTimer.begin(name)
	defer w.callTimer.end()
	for i := range calls {
		if err := p.check(&calls[i]); err != nil {
			return w.outcome(err, name)
		}
	}
	return w.outcome(p.comm.Issue(calls), name)
}

// check returns what kernels could not do with a call's buffers and stream.
func (p *ownPath) check(c *native.Call) error {
	args := argsOf(c, p.watchdog.owner.Size)
	read, written := args.Accesses(p.watchdog.owner.Rank, c.Dst, c.Src)
	var ends []uintptr
	for _, span := range []call.Span{read, written} {
		if span.Len() == 0 {
			continue
		}
		if size := c.Type.Part().Size(); span.From%uintptr(size) != 0 {
			return call.Invalid("a buffer of %v is at %#x, which is not a multiple of %d", c.Type, span.From, size)
		}
		ends = append(ends, span.From, span.To-1)
	}
	return p.device.CheckForKernels(c.Stream, ends...)
}

// close waits for the enqueued calls. If the device is stuck after a failure, the memory is freed once it goes on.
func (p *ownPath) close() error {
	const name = "close"
	ctx, w := context.Background(), p.watchdog
	hadFailed := w.Check() != nil
	err := w.guard(ctx, name, func() error {
		if err := p.comm.Drain(); err != nil {
			return err
		}
		return p.comm.Poll()
	})
	p.comm.Stop()
	if failure := w.Check(); failure != nil {
		err = failure
		p.release()
	}
	err = cmp.Or(err, w.runDetached(ctx, &w.callTimer, name, p.comm.Free))
	if hadFailed {
		return nil
	}
	return err
}
