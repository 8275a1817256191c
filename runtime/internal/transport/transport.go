// Package transport declares what every way of moving data between ranks provides. It has nothing that
// is particular to one: each is a package below this one, and owns its memory, connections and flow control.
//
// A Transport lives as long as an init. It opens an Endpoint for each communicator, and for each view of a communicator
// with recovery on. An endpoint has Links for each Channel, and those have one Link to each peer.
// What only some transports can do is declared as small optional interfaces, which Ability finds.
//
// docs/transports.md says how to add a transport. Package transporttest has the tests that it must pass.
package transport

import (
	"context"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
)

// Transport is one way of moving data, for one rank and one init. It numbers peers by world rank.
// After Start, its methods are safe from any goroutine.
type Transport interface {
	// Class returns the transport's row in the spec, which no other transport has. Its name identifies the transport to the peers.
	Class() tuning.Link
	// Descriptor returns what every peer's Start is to know of this rank, which may be nothing.
	Descriptor() []byte
	// Start comes once the ranks have met. peers is indexed by world rank. It must not wait for a peer.
	// Start and the first Open may keep c, but must not use it: it works from the first Reserve on.
	Start(c Control, rank int, peers []Peer) error
	// Reaches reports whether the transport can carry data to a peer. The peer must give the same answer.
	// A transport that reaches its own rank gets an endpoint even in a communicator where it has no peer.
	Reaches(peer int) bool

	// Open returns the endpoint of a new communicator or view. Peers may connect to it from now on.
	Open(config Config) Endpoint

	// The next three run on the control plane's goroutines, and must not wait for a peer.

	// Receive takes what the same transport of a peer has sent through its Control.
	Receive(control.Message)
	// PeerClosed reports that a peer has closed its endpoint with this ID, or will never open it.
	PeerClosed(peer int, id uint64)
	// PeerGone reports that a peer has left all endpoints.
	// After either of these, a Connection to the peer must deliver what has been sent and then give a *Lost, which ends a Sleep.
	PeerGone(peer int, how Exit)

	// Close comes after that of all endpoints and of the control plane. It may also come in place of Start.
	Close()
}

// Peer is what init has found out about a rank.
type Peer struct {
	// Local says that the rank may share memory with this one, and that Control can send it files.
	Local bool
	// SameMachine says that it shares this rank's network stack.
	SameMachine bool
	Descriptor  []byte
}

// Exit is the way in which a peer has gone. A peer is first Disconnected or Fenced. Terminated may follow.
type Exit int

// The ways.
const (
	// Disconnected is a peer whose control connection has ended. What it has sent must still be delivered.
	Disconnected Exit = iota
	// Fenced is a peer that has been given up, though it may still be running. Its links must end at once.
	Fenced
	// Terminated is a local peer that is proved never to touch shared memory again.
	Terminated
)

// Control is the control plane as one transport sees it. *control.Topic implements it. That type documents
// each method, except NodeTimeout and Watch, which are as in control.Monitor.
// A transport that dials must implement control.SocketHandler.
type Control interface {
	Post(peer int, message any)
	SendFile(peer int, message any, file control.File) error
	Dial(ctx context.Context, peer int, hello any, p *control.Pairing, settle control.Settle)
	Go(f func(context.Context))
	NodeTimeout() (timeout, heartbeat time.Duration)
	Watch(peer int)
	Fail(code errcode.Code, why string)
}

// Config describes the communicator or view that an endpoint is for.
type Config struct {
	// ID is the same on all members, and on no other endpoint of theirs.
	ID uint64
	// Communicator is the same for a communicator, its views, and the communicators that are shrunk from it.
	Communicator uint64
	// IsView marks the endpoint of a view: the live ranks of a communicator with recovery on, which keep their ranks.
	IsView bool
	// ReservesAll has Reserve acquire all the memory that the links can need. Otherwise they may take it on first use, and fail for lack of it.
	ReservesAll bool
	// FromSplit says that a split makes the endpoint, so that Attach is given the address of every member, and of this rank.
	FromSplit  bool
	Rank       int
	WorldRanks []int // indexed by rank
	// Others are all the other members, as ascending ranks.
	Others []int
	// Peers are those of Others that this transport is to carry data to. Transports.Open fills them in.
	Peers []int
	Owner Owner
}

// Owner is the membership of an endpoint's communicator or view. It is safe from any goroutine.
type Owner interface {
	// Wake wakes the rank on all its links.
	Wake()
	// PeerExit returns why a rank will send nothing more, or nil.
	PeerExit(rank int) *fault.Error
	// AsyncError returns the error that has failed the communicator on any rank, or nil.
	AsyncError() *fault.Error
	// Fail fails the communicator on all ranks. It may wait for the peers to be told.
	Fail(err *fault.Error) *fault.Error
}

// AddressSize is the length of an Address.
const AddressSize = 16

// Address tells the peers on an endpoint's own machine where to find it. Only the transport can read it.
// It is passed on in a split and for a view, but not at init. Peers on other machines do not always get it even then,
// since that would make setup quadratic: they connect on first use.
type Address [AddressSize]byte

// Endpoint is one rank's resources in one communicator or view, on one transport. It numbers peers by rank.
// The order of calls is Reserve, Attach, Links, Detach and Close, and the owner may skip ahead after an error.
type Endpoint interface {
	// Reserve acquires what the endpoint needs. maxLocal is the size of the communicator's largest
	// group of local peers, wherever that is, so that all ranks size their buffers alike.
	Reserve(maxLocal int) (Address, error)
	// Attach is given each peer's address. At init no addresses are exchanged, and all are zero.
	// If it has waited for a peer in vain, because that has gone or ctx has ended, it returns a *Lost.
	Attach(ctx context.Context, addressOf func(rank int) Address) error
	// Links returns the links of a channel, which count their traffic in counters. It is called at most once for each channel.
	Links(c Channel, counters *observe.LinkCounters) Links
	// Wake is Links.Wake on all channels. It is safe from any goroutine between Attach and Detach.
	Wake()

	// Detach ends all use of the peers' resources, and comes before the peers are told that this rank has closed.
	// It is left out only if no peer can have been given the address, so that Close may free everything at once.
	Detach()
	// Close waits until what was sent no longer depends on this process, unless the communicator has failed.
	// It frees the endpoint's resources once no peer can touch them.
	Close()
}
