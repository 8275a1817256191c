package transport

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/observe"
)

// Transports are a rank's transports, in the same order on all ranks. Data to a peer takes the first that reaches it.
type Transports []Transport

// Descriptors returns each transport's descriptor, or nil if all are empty.
func (ts Transports) Descriptors() [][]byte {
	var all [][]byte
	for _, t := range ts {
		all = append(all, t.Descriptor())
	}
	if !slices.ContainsFunc(all, func(d []byte) bool { return len(d) > 0 }) {
		return nil
	}
	return all
}

// Start gives each transport a topic of the mesh, and starts it. It comes before the mesh's own Start.
// descriptorsOf returns what a rank's Descriptors has.
func (ts Transports) Start(mesh *control.Mesh, descriptorsOf func(worldRank int) [][]byte) error {
	for i, t := range ts {
		if slices.ContainsFunc(ts[:i], func(earlier Transport) bool { return earlier.Class() == t.Class() }) {
			return fmt.Errorf("two transports have the link class %v", t.Class())
		}
		peers := make([]Peer, mesh.Size())
		for rank := range peers {
			peers[rank] = Peer{Local: !mesh.IsRemote(rank), SameMachine: mesh.Machine(rank) == mesh.Machine(mesh.Rank())}
			if descriptors := descriptorsOf(rank); i < len(descriptors) {
				peers[rank].Descriptor = descriptors[i]
			}
		}
		var handler control.Handler = t
		if sockets, ok := Ability[control.SocketHandler](ts[i : i+1]); ok {
			handler = socketHandler{t, sockets}
		}
		if err := t.Start(mesh.Register(t.Class().String(), handler), mesh.Rank(), peers); err != nil {
			return err
		}
	}
	for peer := range mesh.Size() {
		if peer != mesh.Rank() && ts.indexFor(peer) < 0 {
			return fmt.Errorf("no transport reaches rank %d", peer)
		}
	}
	return nil
}

// socketHandler keeps the ability to accept sockets that a wrapper would hide.
type socketHandler struct {
	control.Handler
	control.SocketHandler
}

// indexFor returns the index of the transport that carries data to a world rank, or -1.
func (ts Transports) indexFor(peer int) int {
	return slices.IndexFunc(ts, func(t Transport) bool { return t.Reaches(peer) })
}

// ClassTo returns the class of the transport that carries data to a world rank.
func (ts Transports) ClassTo(peer int) tuning.Link { return ts[ts.indexFor(peer)].Class() }

// NetworkClass returns the class by which to estimate the cost of messages between hosts, or that of TCP if no transport joins them all.
func (ts Transports) NetworkClass() tuning.Link {
	for i, t := range ts {
		if network, ok := Ability[HostNetwork](ts[i : i+1]); ok && network.ReachesAllHosts() {
			return t.Class()
		}
	}
	return tuning.TCP
}

// Open opens an endpoint on each transport that is needed.
func (ts Transports) Open(config Config) Endpoints {
	peers := make([][]int, len(ts))
	for _, rank := range config.Others {
		i := ts.indexFor(config.WorldRanks[rank])
		peers[i] = append(slices.Grow(peers[i], len(config.Others)-len(peers[i])), rank)
	}
	endpoints := make(Endpoints, len(ts))
	for i, t := range ts {
		if len(peers[i]) > 0 || t.Reaches(config.WorldRanks[config.Rank]) {
			config.Peers = peers[i]
			endpoints[i] = t.Open(config)
		}
	}
	return endpoints
}

// PeerClosed is Transport.PeerClosed for all transports.
func (ts Transports) PeerClosed(peer int, id uint64) {
	for _, t := range ts {
		t.PeerClosed(peer, id)
	}
}

// PeerGone is Transport.PeerGone for all transports.
func (ts Transports) PeerGone(peer int, how Exit) {
	for _, t := range ts {
		t.PeerGone(peer, how)
	}
}

// Close is Transport.Close for all transports.
func (ts Transports) Close() {
	for _, t := range ts {
		t.Close()
	}
}

// AddressSize returns the length of what Endpoints.Reserve returns.
func (ts Transports) AddressSize() int { return len(ts) * AddressSize }

// Endpoints are those of one communicator or view, in the order of Transports. An entry is nil if its transport is not needed.
// Each method is that of Endpoint, for all of them.
type Endpoints []Endpoint

func (es Endpoints) opened() iter.Seq2[int, Endpoint] {
	return func(yield func(int, Endpoint) bool) {
		for i, e := range es {
			if e != nil && !yield(i, e) {
				return
			}
		}
	}
}

// Reserve returns the endpoints' addresses, one after the other.
func (es Endpoints) Reserve(maxLocal int) ([]byte, error) {
	all := make([]byte, len(es)*AddressSize)
	for i, e := range es.opened() {
		address, err := e.Reserve(maxLocal)
		if err != nil {
			return nil, err
		}
		copy(all[i*AddressSize:], address[:])
	}
	return all, nil
}

// Attach is given what each rank's Reserve has returned, or nil if that has not been passed on.
func (es Endpoints) Attach(ctx context.Context, addressOf func(rank int) []byte) error {
	for i, e := range es.opened() {
		err := e.Attach(ctx, func(rank int) (address Address) {
			all := addressOf(rank)
			copy(address[:], all[min(i*AddressSize, len(all)):])
			return address
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Links returns the links of a channel on all transports.
func (es Endpoints) Links(c Channel, counters *observe.LinkCounters) Set {
	set := make(Set, 0, len(es))
	for _, e := range es.opened() {
		set = append(set, e.Links(c, counters))
	}
	return set
}

// Wake wakes the rank on every channel.
func (es Endpoints) Wake() {
	for _, e := range es.opened() {
		e.Wake()
	}
}

// CloseQuietly is that of QuietCloser. It reports false if any endpoint does, or lacks the ability.
func (es Endpoints) CloseQuietly() bool {
	for i := range es.opened() {
		if closer, ok := Ability[QuietCloser](es[i : i+1]); !ok || !closer.CloseQuietly() {
			return false
		}
	}
	return true
}

// MayBeOpen is that of QuietCloser, for the endpoints that have the ability.
func (es Endpoints) MayBeOpen() (worldRanks []int) {
	for i := range es.opened() {
		if closer, ok := Ability[QuietCloser](es[i : i+1]); ok {
			worldRanks = append(worldRanks, closer.MayBeOpen()...)
		}
	}
	return worldRanks
}

// Detach ends all use of the peers' resources.
func (es Endpoints) Detach() {
	for _, e := range es.opened() {
		e.Detach()
	}
}

// Close closes all endpoints.
func (es Endpoints) Close() {
	for _, e := range es.opened() {
		e.Close()
	}
}
