package checkpoint

import (
	"context"
	"crypto/sha256"
)

// defaultBlockSize is the granularity at which Save detects changes. The format does not depend on it.
const defaultBlockSize = 64 << 10

// A blockWriter writes one step's file of blocks. Workers hash their batches concurrently, and then take turns to
// append them in order. The file is therefore the same for any number of workers.
type blockWriter struct {
	dir      *directory
	step     int
	previous map[digest]block // the previous step's blocks; workers only read it

	// The remaining fields belong to the worker whose turn it is.
	out     fileWriter
	offsets map[digest]int64 // of the blocks in out
	err     error            // of the first write that failed
}

// newBlockWriter returns the writer of a step. previous may be nil.
func newBlockWriter(dir *directory, step int, previous *manifest) *blockWriter {
	w := &blockWriter{dir: dir, step: step, out: fileWriter{dir: dir, name: blocksFile.name(step)}}
	if previous == nil {
		return w
	}
	w.previous = make(map[digest]block, countBlocks(previous.entries))
	for _, e := range previous.entries {
		for _, b := range e.blocks {
			w.previous[b.digest] = b
		}
	}
	return w
}

// write completes each transfer's block, writes those that the previous step lacks or has damaged, and syncs the file.
func (w *blockWriter) write(ctx context.Context, c concurrency, transfers []transfer) error {
	w.offsets = make(map[digest]int64, len(transfers))
	batches := divide(transfers, c.batchSize)
	// appended[i] is closed when batch i has had its turn.
	appended := make([]chan struct{}, len(batches))
	for i := range appended {
		appended[i] = make(chan struct{})
	}
	err := forEachBatch(ctx, c.workers, batches, func(i int, batch []transfer) error {
		defer close(appended[i])
		w.hash(batch)
		if i > 0 {
			<-appended[i-1]
		}
		if w.err == nil {
			w.err = w.append(ctx, batch)
		}
		return w.err
	})
	return w.out.close(err)
}

// hash sets each block's digest and step. If the previous step has the block undamaged, it also sets the offset.
func (w *blockWriter) hash(batch []transfer) {
	r := newBlockReader(w.dir)
	defer r.close()
	for _, t := range batch {
		sum := sha256.Sum256(t.data)
		b, ok := w.previous[sum]
		if !ok || !r.equals(b, t.data) {
			b = block{step: w.step, size: len(t.data), digest: sum}
		}
		*t.block = b
	}
}

// append sets the offsets of the batch's blocks that belong to this step, and writes those that the file lacks.
func (w *blockWriter) append(ctx context.Context, batch []transfer) error {
	for _, t := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		if t.block.step != w.step {
			continue
		}
		offset, ok := w.offsets[t.block.digest]
		if !ok {
			offset = w.out.size
			w.offsets[t.block.digest] = offset
			if err := w.out.write(t.data); err != nil {
				return err
			}
		}
		t.block.offset = offset
	}
	return nil
}
