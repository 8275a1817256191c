package device

import (
	"maps"
	"slices"
	"sync"
)

// pendingTransfers remembers the sends and receives whose streams have not been synchronized since.
// No vendor tells which of them have ended, so a wait may be for any. It is safe from any goroutine.
type pendingTransfers struct {
	mu      sync.Mutex
	streams map[int]uintptr // of the last one with each peer
}

func (p *pendingTransfers) add(peer int, stream uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams == nil {
		p.streams = map[int]uintptr{}
	}
	p.streams[peer] = stream
}

// forget drops those of a stream whose work has ended.
func (p *pendingTransfers) forget(stream uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.streams, func(_ int, s uintptr) bool { return s == stream })
}

// peers returns their other ends, in ascending order.
func (p *pendingTransfers) peers() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.streams))
}
