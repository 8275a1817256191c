package checkpoint

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// A batch is the consecutive blocks that a worker takes at a time. The format does not depend on its size.
const (
	minBatchSize = 1 << 20
	maxBatchSize = 8 << 20
)

// A transfer is one block of a Save or a Restore.
type transfer struct {
	block *block // in the manifest
	data  []byte // in the caller's slice, or nil if the block is only verified

	// checksum is a hash of the bytes that a restore has verified.
	checksum uint64
}

// transfersOf returns a transfer for each block of the entries, in order. entries[i] must have the size of state[i].
// Any further entries get no data.
func transfersOf(entries []entry, state []Slice) []transfer {
	transfers := make([]transfer, 0, countBlocks(entries))
	for i, e := range entries {
		offset := 0
		for j, b := range e.blocks {
			t := transfer{block: &e.blocks[j]}
			if i < len(state) {
				t.data = state[i].bytes[offset:][:b.size]
			}
			transfers = append(transfers, t)
			offset += b.size
		}
	}
	return transfers
}

// concurrency says how a call divides its blocks among goroutines.
type concurrency struct {
	workers   int
	batchSize int // in bytes
}

// writeConcurrency has a worker for each core. Its batches are small enough to stay in the core's cache from the hash
// to the write.
func writeConcurrency() concurrency {
	return concurrency{workers: runtime.GOMAXPROCS(0), batchSize: minBatchSize}
}

// readConcurrency has two workers for each core, so that one can hash while the other waits for the disk. The kernel
// reads ahead only within a batch, so batches are as large as they can be while each worker still gets several.
func readConcurrency(entries []entry) concurrency {
	const batchesPerWorker = 2
	workers, size := 2*runtime.GOMAXPROCS(0), 0
	for _, e := range entries {
		size += e.size()
	}
	return concurrency{workers: workers, batchSize: min(max(size/workers/batchesPerWorker, minBatchSize), maxBatchSize)}
}

// divide divides the transfers, in order, into batches. Each ends with the block that brings it to batchSize.
func divide(transfers []transfer, batchSize int) (batches [][]transfer) {
	start, size := 0, 0
	for i, t := range transfers {
		size += t.block.size
		if size >= batchSize || i == len(transfers)-1 {
			batches = append(batches, transfers[start:i+1])
			start, size = i+1, 0
		}
	}
	return batches
}

// forEachBatch calls f for each batch, on at most that many workers, and returns when no call is running.
//
// It starts the calls in order, and stops soon after one has failed or ctx has ended. It never skips a batch
// before one that it has started. So a call may wait for earlier ones, and the error is that of the first batch
// that fails, whatever the timing.
func forEachBatch(ctx context.Context, workers int, batches [][]transfer, f func(i int, batch []transfer) error) error {
	errs := make([]error, len(batches))
	group, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(workers)
	for i, batch := range batches {
		errs[i] = ctx.Err()
		if errs[i] != nil || failed.Err() != nil {
			break
		}
		group.Go(func() error {
			errs[i] = f(i, batch)
			return errs[i]
		})
	}
	_ = group.Wait() // Its error is the first in time, not in order.
	return cmp.Or(errs...)
}
