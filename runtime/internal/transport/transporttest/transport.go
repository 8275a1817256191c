package transporttest

import (
	"context"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Memory is the in-memory transport, and the smallest example of one. The Fabrics of its endpoints do all the work.
type Memory struct {
	options Options
	shared  *fabrics
}

// fabrics has one fabric for each channel of each communicator.
type fabrics struct {
	mu   sync.Mutex
	byID map[uint64]*[transport.Channels]*Fabric
}

// NewMemory returns the transports of so many ranks, which reach each other.
func NewMemory(ranks int, options Options) []transport.Transport {
	shared := &fabrics{byID: map[uint64]*[transport.Channels]*Fabric{}}
	var all []transport.Transport
	for range ranks {
		all = append(all, &Memory{options, shared})
	}
	return all
}

// Class implements transport.Transport. Memory has no row of its own in the spec, and is most like shared memory.
func (*Memory) Class() tuning.Link { return tuning.SHM }

// These implement transport.Transport. Memory needs nothing from the control plane.
func (*Memory) Descriptor() []byte                                   { return nil }
func (*Memory) Start(transport.Control, int, []transport.Peer) error { return nil }
func (*Memory) Reaches(int) bool                                     { return true }
func (*Memory) Receive(control.Message)                              {}
func (*Memory) PeerClosed(int, uint64)                               {}
func (*Memory) PeerGone(int, transport.Exit)                         {}
func (*Memory) Close()                                               {}

// Open implements transport.Transport.
func (m *Memory) Open(config transport.Config) transport.Endpoint {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	if m.shared.byID[config.ID] == nil {
		m.shared.byID[config.ID] = &[transport.Channels]*Fabric{NewFabric(m.options), NewFabric(m.options)}
	}
	var e memoryEndpoint
	for c, fabric := range m.shared.byID[config.ID] {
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
