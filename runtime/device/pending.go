package device

import (
	"maps"
	"slices"
	"sync"
)

// pendingPeers remembers the peers of the sends and receives whose streams have not been
// synchronized since. No vendor tells which of those calls have ended, so a wait may be for
// any of the peers. It is safe from any goroutine.
type pendingPeers struct {
	mu      sync.Mutex
	streams map[int]uintptr // by peer, the stream of the last call with it
}

func (p *pendingPeers) add(peer int, stream uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams == nil {
		p.streams = map[int]uintptr{}
	}
	p.streams[peer] = stream
}

// forget drops the peers whose last call was on a stream whose work has now ended.
func (p *pendingPeers) forget(stream uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.streams, func(_ int, s uintptr) bool { return s == stream })
}

// peers returns the peers in ascending order.
func (p *pendingPeers) peers() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.streams))
}
