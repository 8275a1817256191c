//go:build !linux || portable

package shm

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// sleepers does a futex's work for the ranks of one process.
var sleepers = struct {
	sync.Mutex
	on map[*uint32][]chan struct{}
}{on: map[*uint32][]chan struct{}{}}

// futexWait sleeps while *word is 1, for at most limit. It may return early.
func futexWait(word *uint32, limit time.Duration) {
	woken := make(chan struct{})
	sleepers.Lock()
	if atomic.LoadUint32(word) != 1 {
		sleepers.Unlock()
		return
	}
	sleepers.on[word] = append(sleepers.on[word], woken)
	sleepers.Unlock()
	select {
	case <-woken:
	case <-time.After(limit):
		sleepers.Lock()
		defer sleepers.Unlock()
		sleepers.on[word] = slices.DeleteFunc(sleepers.on[word], func(c chan struct{}) bool { return c == woken })
		if len(sleepers.on[word]) == 0 {
			delete(sleepers.on, word)
		}
	}
}

func futexWake(word *uint32) {
	sleepers.Lock()
	defer sleepers.Unlock()
	for _, woken := range sleepers.on[word] {
		close(woken)
	}
	delete(sleepers.on, word)
}
