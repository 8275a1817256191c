package checkpoint

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// A restorer reads a step's blocks twice: verify checks them against their digests, and fill then reads them into the
// caller's slices. fill must notice if the disk returns other bytes the second time. It compares a randomly seeded
// 64-bit hash with that of the verified bytes, which costs far less than a second SHA-256.
type restorer struct {
	dir     *directory
	workers int
	state   []Slice
	batches [][]transfer
	seed    maphash.Seed
}

// newRestorer returns a restorer that fills state[i] from entries[i], which must match it. Any further entries are
// only verified.
func (s *Store) newRestorer(entries []entry, state []Slice) *restorer {
	c := cmp.Or(s.concurrency, readConcurrency(entries))
	batches := divide(transfersOf(entries, state), c.batchSize)
	return &restorer{dir: s.dir, workers: c.workers, state: state, batches: batches, seed: maphash.MakeSeed()}
}

// verify checks all blocks against their digests. It does not touch the slices.
func (r *restorer) verify(ctx context.Context) error {
	return r.forEachBlock(ctx, r.workers, func(reader *blockReader, t *transfer) error {
		data, err := reader.readVerified(*t.block)
		if err == nil {
			t.checksum = maphash.Bytes(r.seed, data)
		}
		return err
	})
}

// fill reads the blocks into the slices. verify must have succeeded.
func (r *restorer) fill(ctx context.Context) error {
	workers := r.workers
	if overlap(r.state) {
		workers = 1 // Shared memory ends up with the bytes of the last slice.
	}
	return r.forEachBlock(ctx, workers, func(reader *blockReader, t *transfer) error {
		if t.data == nil {
			return nil
		}
		if err := reader.read(*t.block, t.data); err != nil {
			return err
		}
		if maphash.Bytes(r.seed, t.data) != t.checksum {
			return mismatchError(*t.block)
		}
		return nil
	})
}

// forEachBlock may call f again for a block. Each worker needs a descriptor, so if those
// run out it starts again with one. A restore must not stop halfway for lack of the others.
func (r *restorer) forEachBlock(ctx context.Context, workers int, f func(*blockReader, *transfer) error) error {
	err := forEachBatch(ctx, workers, r.batches, func(_ int, batch []transfer) error {
		reader := newBlockReader(r.dir)
		defer reader.close()
		for i := range batch {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := f(reader, &batch[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if workers > 1 && fault.OutOfDescriptors(err) {
		return r.forEachBlock(ctx, 1, f)
	}
	return err
}

// overlap reports whether any two slices share memory.
func overlap(state []Slice) bool {
	type span struct{ start, end uintptr }
	spans := make([]span, 0, len(state))
	for _, slice := range state {
		if len(slice.bytes) > 0 {
			start := uintptr(unsafe.Pointer(&slice.bytes[0]))
			spans = append(spans, span{start, start + uintptr(len(slice.bytes))})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(spans); i++ {
		if spans[i].start < spans[i-1].end {
			return true
		}
	}
	return false
}
