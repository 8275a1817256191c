package call

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
)

type firstFailure struct{ atomic.Pointer[fault.Error] }

func (f *firstFailure) Failure() *fault.Error { return f.Load() }

func (f *firstFailure) Fail(err *fault.Error) *fault.Error {
	f.CompareAndSwap(nil, err)
	return f.Load()
}

// newOwner returns rank 1 of 3.
func newOwner() *Owner { return &Owner{Rank: 1, Size: 3, Status: new(firstFailure)} }

func allReduce(dst, src int) Args {
	return Args{Collective: tuning.AllReduce, Type: dtype.F32, Dst: elements(dst, 2), Src: elements(src, 2)}
}

func message(c tuning.Collective, at int) Args {
	return Args{Collective: c, Type: dtype.F32, Dst: elements(at, 2), Src: elements(at, 2)}
}

// recording returns a record function that makes the calls, and drops their errors.
func recording(ctx context.Context, calls ...Args) func(Recorder) error {
	return func(r Recorder) error {
		for _, a := range calls {
			_ = r.Record(ctx, &a)
		}
		return nil
	}
}

// wantFailed checks that rank 1 has failed the communicator, and that the batch is empty.
func wantFailed(t *testing.T, b *Batch, code errcode.Code, text string) {
	t.Helper()
	failure := b.Owner.Status.Failure()
	if failure == nil || failure.Code != code || !strings.Contains(failure.Message, text) || !slices.Equal(failure.Ranks, []int{1}) {
		t.Errorf("the failure is %+v, want %q", failure, text)
	}
	if len(b.Collectives)+len(b.PointToPoint) > 0 || b.Context() != nil {
		t.Errorf("after %q, the batch is not empty", text)
	}
}

func TestBatchKeepsCopiesInOrder(t *testing.T) {
	ctx, b := t.Context(), Batch{Owner: newOwner()}
	counts := []int{1, 2, 3}
	gather := Args{Collective: tuning.AllGather, Type: dtype.F32, VVariant: true, Dst: elements(0, 6), Src: elements(1, 2), DstCounts: counts, SrcCounts: counts}
	err := b.Record(ctx, func(r Recorder) error {
		return errors.Join(
			r.Record(ctx, &gather),
			r.Nest(ctx, recording(ctx, message(tuning.Recv, 8), allReduce(0, 0), message(tuning.Send, 10))),
		)
	})
	if err != nil {
		t.Fatal(err)
	}
	clear(counts)
	var got []string
	for _, a := range slices.Concat(b.Collectives, b.PointToPoint) {
		got = append(got, a.Name())
	}
	if want := []string{"all-gather", "all-reduce", "recv from rank 0", "send to rank 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if kept := b.Collectives[0]; kept.DstCounts[2] != 3 || kept.SrcCounts[2] != 3 {
		t.Errorf("the counts have changed with the caller's: %v and %v", kept.DstCounts, kept.SrcCounts)
	}
}

func TestWhatGoesWrongInAGroupFailsTheCommunicator(t *testing.T) {
	ctx := t.Context()
	var noContext context.Context
	good, bad := allReduce(0, 0), allReduce(0, 1)
	fails := func(Recorder) error { return errors.New("a change of mind") }
	nesting := func(record func(Recorder) error) func(Recorder) error {
		return func(r Recorder) error {
			_ = r.Nest(ctx, record)
			return nil
		}
	}
	for _, c := range []struct {
		record func(Recorder) error
		code   errcode.Code
		text   string
	}{
		{nil, errcode.InvalidArgument, "group on rank 1: the record function is nil"},
		{nesting(nil), errcode.InvalidArgument, "group on rank 1: the record function is nil"},
		{recording(noContext, good), errcode.InvalidArgument, "the context is nil"},
		{recording(ctx, bad, good), errcode.InvalidArgument, "all-reduce on rank 1: dst overlaps src"},
		{recording(ctx, good, bad), errcode.InvalidArgument, "all-reduce in a group on rank 1"},
		{recording(ctx, good, message(tuning.Send, 1)), errcode.InvalidArgument, "the buffer of the send to rank 0 overlaps a buffer of the all-reduce"},
		{fails, errcode.Aborted, "the record function of rank 1 failed: a change of mind"},
		{nesting(fails), errcode.Aborted, "a change of mind"},
		{func(Recorder) error { return errcode.InvalidArgument }, errcode.InvalidArgument, "a call on rank 1"},
	} {
		b := Batch{Owner: newOwner()}
		if err := b.Record(ctx, c.record); !errors.Is(err, b.Owner.Status.Failure()) {
			t.Errorf("%q: Record gave %v", c.text, err)
		}
		wantFailed(t, &b, c.code, c.text)
	}
}

func TestPanicInARecordFunctionFailsTheCommunicator(t *testing.T) {
	b := Batch{Owner: newOwner()}
	defer func() {
		if got := recover(); got != "in record" {
			t.Errorf("the panic is %v", got)
		}
		wantFailed(t, &b, errcode.Aborted, "it did not return")
	}()
	_ = b.Record(t.Context(), func(r Recorder) error {
		_ = recording(t.Context(), allReduce(0, 0))(r)
		panic("in record")
	})
}

func TestOldRecorderCannotReachALaterGroup(t *testing.T) {
	ctx, b := t.Context(), Batch{Owner: newOwner()}
	var old Recorder
	err := b.Record(ctx, func(r Recorder) error {
		old = r
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	b.Reset()
	err = b.Record(ctx, func(Recorder) error {
		a := allReduce(0, 0)
		for _, err := range []error{old.Record(ctx, &a), old.Nest(ctx, recording(ctx, a))} {
			if !errors.Is(err, errStaleGroup) {
				t.Errorf("the old recorder gave %v", err)
			}
		}
		return nil
	})
	if err != nil || len(b.Collectives) > 0 {
		t.Errorf("the later group has %d calls and the error %v", len(b.Collectives), err)
	}
}

func TestCallThatIsAddedBesideAnotherFailsTheCommunicator(t *testing.T) {
	var r Recording
	o := newOwner()
	err := r.Run(o, func(g Generation) error {
		return r.Add(o, g, func() error {
			second := make(chan error)
			go func() { second <- r.Add(o, g, func() error { return nil }) }()
			return <-second
		})
	})
	if failure := o.Status.Failure(); failure == nil || failure.Code != errcode.InvalidUsage || !errors.Is(err, failure) {
		t.Errorf("Run gave %v, and the failure is %v", err, failure)
	}
}

// A device refuses an op that its backend lacks in this way.
func TestRefusalThatFailsNothingEndsOnlyItsGroup(t *testing.T) {
	var r Recording
	o, lacking := newOwner(), errors.New("the backend lacks it")
	err := r.Run(o, func(g Generation) error {
		_ = r.Add(o, g, func() error { return lacking })
		return r.Add(o, g, func() error { return errors.New("a call was added after a refusal") })
	})
	if !errors.Is(err, lacking) || o.Status.Failure() != nil {
		t.Errorf("Run gave %v, and the failure is %v", err, o.Status.Failure())
	}
	if err := r.Run(o, func(Generation) error { return nil }); err != nil {
		t.Errorf("the next group gave %v", err)
	}
}

func TestEachContextOfAGroupEndsIt(t *testing.T) {
	for ending := range 3 {
		for _, early := range []bool{false, true} {
			var contexts [3]context.Context
			var cancels [3]context.CancelCauseFunc
			for i := range contexts {
				contexts[i], cancels[i] = context.WithCancelCause(t.Context())
			}
			cause := errors.New("the cause")
			if early {
				cancels[ending](cause)
			}
			b := Batch{Owner: newOwner()}
			err := b.Record(contexts[0], func(r Recorder) error { return r.Nest(contexts[1], recording(contexts[2], allReduce(0, 0))) })
			if err != nil {
				t.Fatal(err)
			}
			if ended := b.Context().Err() != nil; ended != early {
				t.Errorf("context %d: after recording, ended is %v", ending, ended)
			}
			cancels[ending](cause)
			<-b.Context().Done()
			if got := context.Cause(b.Context()); !errors.Is(got, cause) {
				t.Errorf("context %d: the cause is %v", ending, got)
			}
			b.Reset()
		}
	}
}

func recordAllReduce(ctx context.Context, b *Batch) error {
	defer b.Reset()
	return b.Record(ctx, func(r Recorder) error {
		a := Args{Collective: tuning.AllReduce, Type: dtype.F32}
		a.Dst, a.Src = elements(0, 2), elements(8, 2)
		return r.Record(ctx, &a)
	})
}

func TestReusedBatchAllocatesNothing(t *testing.T) {
	ctx, b := t.Context(), Batch{Owner: newOwner()}
	mixed := recording(ctx, allReduce(0, 0), message(tuning.Send, 8), message(tuning.Recv, 10))
	allocations := testing.AllocsPerRun(100, func() {
		if err := errors.Join(recordAllReduce(ctx, &b), b.Record(ctx, mixed)); err != nil {
			t.Fatal(err)
		}
		b.Reset()
	})
	if allocations > 0 {
		t.Errorf("two groups make %v allocations", allocations)
	}
}

func BenchmarkRecordAllReduce(b *testing.B) {
	ctx, batch := b.Context(), Batch{Owner: newOwner()}
	for b.Loop() {
		if err := recordAllReduce(ctx, &batch); err != nil {
			b.Fatal(err)
		}
	}
}
