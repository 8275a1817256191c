package call

import (
	"context"
	"slices"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// Batch is the checked calls of one group on host memory. Whatever goes wrong while it is
// recorded fails the communicator, because the other ranks may have made their calls.
//
// A Batch is reused: Record fills it, and Reset empties it. Once its slices have grown,
// neither allocates. It must not be copied or overwritten, since old Recorders point to it.
type Batch struct {
	// Owner is set before the first Record, and never changes.
	Owner *Owner
	// Collectives and PointToPoint are each in the order of recording.
	Collectives, PointToPoint []Args

	recording Recording
	merged    mergedContext
	overlaps  OverlapFinder
}

// Context returns a context that ends when the group's context or that of any of its calls does.
func (b *Batch) Context() context.Context { return b.merged.ctx }

// Record runs record, which fills an empty batch. After an error or a panic the batch is empty again.
func (b *Batch) Record(ctx context.Context, record func(Recorder) error) error {
	if bad := checkRecord(ctx, record); bad != nil {
		return b.Owner.Refuse(bad, "group")
	}
	b.merged.ctx = ctx
	accepted := false
	defer func() {
		if !accepted {
			b.Reset()
		}
	}()
	err := b.recording.Run(b.Owner, func(g Generation) error { return record(Recorder{b, g}) })
	if err != nil {
		return err
	}
	if failure := b.Owner.Status.Failure(); failure != nil {
		return failure
	}
	if bad := b.checkOverlaps(); bad != nil {
		return b.Owner.Refuse(bad, "group")
	}
	accepted = true
	return nil
}

func checkRecord(ctx context.Context, record func(Recorder) error) *fault.Error {
	switch {
	case ctx == nil:
		return ErrNilContext
	case record == nil:
		return ErrNilRecord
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
		if !a.SkipNoPeer() {
			b.PointToPoint = append(b.PointToPoint, *a)
		}
		return nil
	}
	b.Collectives = append(b.Collectives, *a)
	// The caller may reuse its lists as soon as the call is recorded.
	kept := &b.Collectives[len(b.Collectives)-1]
	if a.Separate {
		kept.cloneBlockLists()
	}
	if a.VVariant {
		kept.DstCounts = slices.Clone(a.DstCounts)
		kept.SrcCounts = slices.Clone(a.SrcCounts)
	}
	return nil
}

// checkOverlaps refuses a batch in which two calls would race. The collectives run in
// order, so they may share buffers. The sends and receives run beside all other calls.
func (b *Batch) checkOverlaps() *fault.Error {
	if len(b.PointToPoint) == 0 || b.isSmallAndDisjoint() {
		return nil
	}
	b.overlaps.Reset()
	for i := range len(b.PointToPoint) + len(b.Collectives) {
		a := b.at(i)
		if a.Separate {
			b.overlaps.addBlocks(i, a)
			continue
		}
		read, written := a.Accesses(b.Owner.Rank, uintptr(a.Dst.Data), uintptr(a.Src.Data))
		b.overlaps.Add(i, read, written, !a.IsPointToPoint())
	}
	writer, other, found := b.overlaps.Find()
	if !found {
		return nil
	}
	return Invalid("%s overlaps %s, and the two calls would run at once", bufferOf(b.at(min(writer, other))), bufferOf(b.at(max(writer, other))))
}

// at numbers all the batch's calls, the sends and receives first.
func (b *Batch) at(i int) *Args {
	if i < len(b.PointToPoint) {
		return &b.PointToPoint[i]
	}
	return &b.Collectives[i-len(b.PointToPoint)]
}

func bufferOf(a *Args) string {
	if a.IsPointToPoint() {
		return "the buffer of the " + a.Name()
	}
	return "a buffer of the " + a.Name()
}

// isSmallAndDisjoint is the fast path of checkOverlaps: the usual exchange of a few messages needs no sorting.
func (b *Batch) isSmallAndDisjoint() bool {
	var spans [4]Span
	if len(b.Collectives) > 0 || len(b.PointToPoint) > len(spans) {
		return false
	}
	for i := range b.PointToPoint {
		a := &b.PointToPoint[i]
		spans[i] = a.Src.Span(a.Type.Size())
		for _, earlier := range spans[:i] {
			if earlier.Overlaps(spans[i]) {
				return false
			}
		}
	}
	return true
}

// Recorder adds calls to a batch until the record function that it was given to returns.
type Recorder struct {
	batch      *Batch
	generation Generation
}

// Exists reports whether r was given to a record function, and is not the zero value.
func (r Recorder) Exists() bool { return r.batch != nil }

// Record checks a call and keeps a copy of it for later.
func (r Recorder) Record(ctx context.Context, a *Args) error {
	b := r.batch
	return b.recording.Add(b.Owner, r.generation, func() error { return b.add(ctx, a) })
}

// Nest runs a record function whose calls join those of the running one.
func (r Recorder) Nest(ctx context.Context, record func(Recorder) error) error {
	b := r.batch
	err := b.recording.Add(b.Owner, r.generation, func() error {
		if bad := checkRecord(ctx, record); bad != nil {
			return b.Owner.Refuse(bad, "group")
		}
		b.merged.add(ctx)
		return nil
	})
	if err != nil {
		return err
	}
	return b.recording.Nest(b.Owner, r.generation, func() error { return record(r) })
}
