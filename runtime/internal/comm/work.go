package comm

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Work is a batch that has been started.
type Work struct {
	done  chan struct{}
	batch *batch
	// awaited is set once Wait or Done has been called.
	awaited atomic.Bool
	// queue is nil unless the work has collectives. It is then that queue's batch with this number.
	queue  *queue
	number uint64

	mu    sync.Mutex
	parts int // that have not ended: its collectives, and its transfers
	err   error
	live  []int // as its last collective left them, or else as it found them
}

// Failed returns work that has ended with err.
func Failed(err error) *Work {
	w := &Work{done: make(chan struct{}), err: err}
	close(w.done)
	return w
}

// Done is closed when all the calls have ended.
func (w *Work) Done() <-chan struct{} {
	w.awaited.Store(true)
	if w.queue != nil {
		w.queue.await(w.number)
	}
	return w.done
}

// Wait returns the first error, once all the calls have ended.
func (w *Work) Wait() error {
	<-w.Done()
	return w.err
}

// Live waits for the work, and returns the ranks that took part, or nil after an error.
func (w *Work) Live() []int {
	if w.Wait() != nil {
		return nil
	}
	return slices.Clone(w.live)
}

func (w *Work) endPart(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	if w.parts--; w.parts == 0 {
		w.batch.empty() // a dead g may keep the batch for long
		w.batch = nil
		close(w.done)
	}
}

// queue holds started collectives. One worker at a time runs them in order, and ends with the last.
type queue struct {
	// pending counts the batches that have not ended. While it is 0, the runner is the caller's.
	pending atomic.Int32
	// last is closed when the latest batch has ended. Only the caller uses the field.
	last    chan struct{}
	workers sync.WaitGroup

	mu      sync.Mutex
	waiting []queued
	working bool
	// Batches are numbered from 1. These are the last that was started, and the last that somebody waits for.
	started, awaited uint64
}

// await notes that somebody waits for a batch, and so for all before it.
func (q *queue) await(number uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaited = max(q.awaited, min(number, q.started))
}

// isAwaited reports whether the collective in progress is a blocking one, or somebody waits for it.
func (q *queue) isAwaited() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	pending := uint64(q.pending.Load())
	return pending == 0 || q.awaited+pending > q.started
}

type queued struct {
	work  *Work
	ended chan struct{}
	// stop, if not nil, ends the watch on the context that holds until the batch's turn.
	stop func() bool
}

func (c *Comm) start(b *batch) *Work {
	collectives, transfers := len(b.Collectives) > 0, len(b.transfers.Ops) > 0
	// One part is this call's, so that the work cannot end while it is being handed out.
	w := &Work{done: make(chan struct{}), batch: b, parts: 1, live: *c.live.Load()}
	if collectives {
		w.parts++
	}
	if transfers {
		w.parts++
		b.transfers.Awaited = &w.awaited
		c.endpoint.Start(&b.transfers, w.endPart)
	}
	var err error
	if collectives {
		c.enqueue(b.Context(), w)
	} else if trouble := c.group.AsyncError(); trouble != nil && !transfers {
		err = trouble
	}
	w.endPart(err)
	return w
}

func (c *Comm) enqueue(ctx context.Context, w *Work) {
	q := &c.queue
	entry := queued{work: w, ended: make(chan struct{})}
	if q.pending.Add(1) > 1 && ctx.Done() != nil {
		first := w.batch.Collectives[0].Collective
		entry.stop = context.AfterFunc(ctx, func() { _ = c.group.GiveUp(ctx, first.String()) })
	}
	q.last = entry.ended
	q.mu.Lock()
	defer q.mu.Unlock()
	q.started++
	w.queue, w.number = q, q.started
	q.waiting = append(q.waiting, entry)
	if !q.working {
		q.working = true
		shm.Background.Add(1)
		q.workers.Go(c.work)
	}
}

func (c *Comm) work() {
	defer shm.Background.Add(-1)
	for q := &c.queue; ; {
		q.mu.Lock()
		batches := q.waiting
		q.waiting, q.working = nil, len(batches) > 0
		q.mu.Unlock()
		if len(batches) == 0 {
			return
		}
		for _, entry := range batches {
			if entry.stop != nil {
				entry.stop()
			}
			b := entry.work.batch
			err := c.runAll(b.Context(), b.Collectives)
			entry.work.live = *c.live.Load()
			q.pending.Add(-1)
			close(entry.ended)
			entry.work.endPart(err)
		}
	}
}
