//go:build race

package memops

import "sync/atomic"

// StoreRelease is a store whose order the race detector can see.
func StoreRelease(word *uint32, value uint32) { atomic.StoreUint32(word, value) }
