package call

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
)

var (
	errStaleRecorder = fault.New(errcode.InvalidUsage, "a group's communicator was used after its record function returned")
	errUnfinished    = errors.New("it did not return")
)

// Batch is the checked calls of one group. Whatever goes wrong while it is recorded fails
// the communicator, because the other ranks may have made their calls.
//
// A Batch is reused: Record fills it, and Reset empties it. Once its slices have grown,
// neither allocates. It must not be copied or overwritten, since old Recorders point to it.
type Batch struct {
	// Owner is set before the first Record, and never changes.
	Owner *Owner
	// Collectives and PointToPoint are each in the order of recording.
	Collectives, PointToPoint []Args

	// generation is even, and goes up by 2 when a recording ends. It is 1 more while a call is
	// being added, and the goroutine that adds it then owns the batch. It is accessed atomically.
	generation uint32
	merged     mergedContext
	uses       []use // kept so that checkOverlaps does not allocate
}

// Context returns a context that ends when the group's context or that of any of its calls does.
func (b *Batch) Context() context.Context { return b.merged.ctx }

// Record runs record, which fills an empty batch. After an error the batch is empty again.
func (b *Batch) Record(ctx context.Context, record func(Recorder) error) (err error) {
	if bad := checkRecord(ctx, record); bad != nil {
		return b.Owner.Refuse(bad, "group")
	}
	b.merged.ctx = ctx
	r := Recorder{b, atomic.LoadUint32(&b.generation)}
	// If record panics or ends its goroutine, the other ranks must not wait for its calls.
	cause := errUnfinished
	defer func() {
		r.expire()
		err = b.verdict(cause)
		if err != nil {
			b.Reset()
		}
	}()
	cause = record(r)
	return nil
}

func checkRecord(ctx context.Context, record func(Recorder) error) *fault.Error {
	switch {
	case ctx == nil:
		return ErrNilContext
	case record == nil:
		return Invalid("the record function is nil")
	}
	return nil
}

// verdict returns why the recorded calls may not be made, given what their record function returned.
func (b *Batch) verdict(cause error) error {
	if cause != nil {
		return b.Owner.abandon(cause)
	}
	if failure := b.Owner.Status.Failure(); failure != nil {
		return failure
	}
	if bad := b.checkOverlaps(); bad != nil {
		return b.Owner.Refuse(bad, "group")
	}
	return nil
}

// Reset empties a batch whose calls have all ended, and lets go of their buffers and contexts.
func (b *Batch) Reset() {
	b.merged.reset()
	clear(b.Collectives)
	clear(b.PointToPoint)
	b.Collectives = b.Collectives[:0]
	b.PointToPoint = b.PointToPoint[:0]
}

// add checks a call and keeps a copy of it.
func (b *Batch) add(ctx context.Context, a *Args) error {
	bad := a.Check(b.Owner.Rank, b.Owner.Size)
	if ctx == nil {
		bad = ErrNilContext
	}
	if bad != nil {
		// The first call may be the only one, which its caller does not think of as a group.
		if len(b.Collectives)+len(b.PointToPoint) == 0 {
			return b.Owner.Refuse(bad, "%v", a.Collective)
		}
		return b.Owner.Refuse(bad, "%v in a group", a.Collective)
	}
	b.merged.add(ctx)
	if a.IsPointToPoint() {
		b.PointToPoint = append(b.PointToPoint, *a)
		return nil
	}
	b.Collectives = append(b.Collectives, *a)
	if a.VVariant {
		// The caller may reuse its lists as soon as the call is recorded.
		kept := &b.Collectives[len(b.Collectives)-1]
		kept.DstCounts = slices.Clone(a.DstCounts)
		kept.SrcCounts = slices.Clone(a.SrcCounts)
	}
	return nil
}

// Recorder adds calls to a batch until the record function that it was given to returns.
type Recorder struct {
	batch      *Batch
	generation uint32
}

// Exists reports whether r was given to a record function, and is not the zero value.
func (r Recorder) Exists() bool { return r.batch != nil }

// Record checks a call and keeps a copy of it for later.
func (r Recorder) Record(ctx context.Context, a *Args) error {
	if err := r.lock(); err != nil {
		return err
	}
	defer r.unlock()
	return r.batch.add(ctx, a)
}

// Nest runs a record function whose calls join those of the one that is running.
func (r Recorder) Nest(ctx context.Context, record func(Recorder) error) error {
	if err := r.lock(); err != nil {
		return err
	}
	bad := checkRecord(ctx, record)
	if bad == nil {
		r.batch.merged.add(ctx)
	}
	r.unlock()
	if bad != nil {
		return r.batch.Owner.Refuse(bad, "group")
	}
	if cause := record(r); cause != nil {
		return r.batch.Owner.abandon(cause)
	}
	return nil
}

// lock gives the batch to one goroutine, which must then call unlock. A second goroutine
// fails the communicator, since the order of the calls would be left to chance.
func (r Recorder) lock() error {
	b := r.batch
	if atomic.CompareAndSwapUint32(&b.generation, r.generation, r.generation+1) {
		return nil
	}
	if atomic.LoadUint32(&b.generation)-r.generation > 1 {
		return errStaleRecorder
	}
	return b.Owner.Refuse(fault.New(errcode.InvalidUsage, "two goroutines recorded calls at once"), "group")
}

func (r Recorder) unlock() { memops.StoreRelease(&r.batch.generation, r.generation) }

// expire ends the recording, after any call that another goroutine is still adding.
func (r Recorder) expire() {
	for !atomic.CompareAndSwapUint32(&r.batch.generation, r.generation, r.generation+2) {
		runtime.Gosched()
	}
}
