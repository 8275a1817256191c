//go:build !race

package memops

// StoreRelease is atomic.StoreUint32 without its wait for earlier stores to leave the core.
// A later load may pass it.
func StoreRelease(word *uint32, value uint32) { storeRelease(word, value) }
