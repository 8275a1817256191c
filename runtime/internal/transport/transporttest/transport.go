package transporttest

import (
	"context"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Memory is the in-memory transport, and the smallest example of one. All ranks use the same value, and its Fabrics do all the work.
type Memory struct {
	options Options
	mu      sync.Mutex
	fabrics map[uint64][transport.Channels]*Fabric // by the endpoints' ID
}

// NewMemory returns a transport on which all ranks reach each other.
func NewMemory(options Options) *Memory {
	return &Memory{options: options, fabrics: map[uint64][transport.Channels]*Fabric{}}
}

// Class implements transport.Transport. Memory has no row of its own in the spec, and is most like shared memory.
func (*Memory) Class() tuning.Link { return tuning.SHM }

// These implement transport.Transport. Memory needs nothing from the control plane.
func (*Memory) Descriptor() []byte                                   { return nil }
func (*Memory) Start(transport.Control, int, []transport.Peer) error { return nil }
func (*Memory) Reaches(int) bool                                     { return true }
func (*Memory) Receive(control.Message)                              {}
func (*Memory) PeerClosed(int, uint64)                               {}
func (*Memory) Close()                                               {}

// PeerGone implements transport.Transport. Ranks must be world ranks in every communicator.
func (m *Memory) PeerGone(peer int, _ transport.Exit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, fabrics := range m.fabrics {
		for _, fabric := range fabrics {
			fabric.Links(peer).Close()
		}
	}
}

// Open implements transport.Transport.
func (m *Memory) Open(config transport.Config) transport.Endpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.fabrics[config.ID]; !ok {
		m.fabrics[config.ID] = [transport.Channels]*Fabric{NewFabric(m.options), NewFabric(m.options)}
	}
	var e memoryEndpoint
	for c, fabric := range m.fabrics[config.ID] {
		e[c] = fabric.Links(config.Rank)
	}
	return &e
}

// memoryEndpoint implements transport.Endpoint.
type memoryEndpoint [transport.Channels]*Links

func (*memoryEndpoint) Reserve(int) (transport.Address, error)                    { return transport.Address{}, nil }
func (*memoryEndpoint) Attach(context.Context, func(int) transport.Address) error { return nil }
func (*memoryEndpoint) Detach()                                                   {}

func (e *memoryEndpoint) Links(c transport.Channel, _ *observe.LinkCounters) transport.Links {
	return e[c]
}

func (e *memoryEndpoint) Wake() {
	for _, links := range e {
		links.Wake()
	}
}

func (e *memoryEndpoint) Close() {
	for _, links := range e {
		links.Close()
	}
}
