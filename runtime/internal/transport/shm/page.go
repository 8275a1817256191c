package shm

import "sync/atomic"

// Page ends the first block of a pool, and outlasts its owner. Only the owner writes it.
type Page struct {
	// Vote is the last epoch that the owner has taken part in deciding. It is stored before anybody is told.
	Vote atomic.Uint64
	// Left is 1 once the owner's session will never act again, though its process may.
	Left atomic.Uint32
}

// PageOf returns the page of a block that NewPagedPool made.
func PageOf(r *Region) *Page { return (*Page)(r.At(r.Size() - pageSize)) }

// NewPagedPool is NewPool with a Page, and with room from the start for so many times size.
func NewPagedPool(times int, size, limit int64) (*Pool, error) {
	p, room := &Pool{size: size, limit: limit}, int64(times)*size
	if err := p.grow((room+pageSize-1)/pageSize*pageSize + pageSize); err != nil {
		return nil, err
	}
	p.arenas[0].room = int(room)
	return p, nil
}
