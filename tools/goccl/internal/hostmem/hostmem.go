// Package hostmem lets a command refuse buffers that can never fit, since Go cannot report a failed allocation.
package hostmem

// Exceeds reports whether bytes are known to be more than this host's memory and swap.
func Exceeds(bytes uint64) bool {
	all, known := total()
	return known && bytes > all
}
