package shm

import "sync/atomic"

// Page ends the first block of a pool, and outlasts its owner. Only the owner writes it.
type Page struct {
	// Vote is the last epoch that the owner has taken part in deciding. It is stored before anybody is told.
	Vote atomic.Uint64
	// Left is 1 once the owner's session will never act again, though its process may.
	Left atomic.Uint32
}

// PageOf returns the page of a pool's first block.
func PageOf(r *Region) *Page { return (*Page)(r.At(r.Size() - pageSize)) }
