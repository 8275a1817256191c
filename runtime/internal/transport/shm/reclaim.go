package shm

import "time"

// sweepPeriod is how often a transport looks for memory to free, while it has closed endpoints or empty blocks. A block
// stays empty for at least that long, so that a program which makes and closes communicators in turn makes no system calls.
const sweepPeriod = 100 * time.Millisecond

// take returns memory of the pool, for the caller to put back.
func (t *Transport) take(bytes int) (allocation, error) {
	var freed []uint64
	t.mu.Lock()
	t.reclaim()
	taken, err := t.pool.take(bytes)
	if err != nil && t.pool.canShrink() {
		// The empty blocks are too small, and count towards every limit.
		freed = t.pool.trim(true)
		taken, err = t.pool.take(bytes)
	}
	t.mu.Unlock()
	t.deregister(freed...)
	return taken, err
}

// reclaim returns to the pool the memory of closed endpoints that all peers have left. It needs t.mu.
func (t *Transport) reclaim() {
	for _, e := range t.closed {
		// If Detach was left out, no peer has been given the address.
		if e.detached && e.anyActivePeer(func(index int) bool { return !e.own.isDetached(index) }) {
			continue
		}
		delete(t.closed, e.config.ID)
		for _, taken := range e.held {
			t.pool.put(taken)
		}
		e.held = nil
	}
	// A peer that detaches sends no message, so only a sweep may notice it.
	if !t.sweepDue && t.sweeper != nil && (len(t.closed) > 0 || t.pool.canShrink()) {
		t.sweepDue = true
		t.sweeper.Reset(sweepPeriod)
	}
}

// sweep runs on the goroutine of t.sweeper.
func (t *Transport) sweep() {
	var freed []uint64
	t.mu.Lock()
	if t.sweeper != nil {
		t.reclaim()
		freed = t.pool.trim(false)
		t.sweepDue = false
		t.reclaim()
	}
	t.mu.Unlock()
	t.deregister(freed...)
}
