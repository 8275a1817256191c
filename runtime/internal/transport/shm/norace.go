//go:build !race

package shm

// StoreRelease is atomic.StoreUint32 without its wait for earlier stores to leave the core.
func StoreRelease(word *uint32, value uint32) { storeRelease(word, value) }
