//go:build !linux || portable

package shm

import (
	"sync"
	"sync/atomic"
	"time"
)

// sleepers does a futex's work for the ranks of one process. It maps a doorbell's word to the channel that wakes its one sleeper.
var sleepers sync.Map

// futexWait sleeps while *word is 1, for at most limit. It may return early.
func futexWait(word *uint32, limit time.Duration) {
	// A waker clears the word and then looks for the channel, so it finds the channel or the load sees 0.
	woken := make(chan struct{})
	sleepers.Store(word, woken)
	defer sleepers.Delete(word)
	if atomic.LoadUint32(word) != 1 {
		return
	}
	select {
	case <-woken:
	case <-time.After(limit):
	}
}

func futexWake(word *uint32) {
	if woken, ok := sleepers.LoadAndDelete(word); ok {
		close(woken.(chan struct{}))
	}
}
