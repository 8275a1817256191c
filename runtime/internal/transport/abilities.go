package transport

import (
	"context"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/observe/linkhealth"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Ability returns the first of some transports or endpoints that has an optional ability.
// It looks through wrappers, which are those with a method Unwrap() any.
func Ability[A, T any](candidates []T) (ability A, found bool) {
	for _, candidate := range candidates {
		for layer := any(candidate); layer != nil; {
			if able, ok := layer.(A); ok {
				return able, true
			}
			wrapper, wraps := layer.(interface{ Unwrap() any })
			if !wraps {
				break
			}
			layer = wrapper.Unwrap()
		}
	}
	return ability, false
}

// RememberedCalls is how many of its last calls a rank's status shows.
const RememberedCalls = 64

// Status shows which collectives a rank has entered and completed. It is safe from any goroutine.
type Status interface {
	// Call returns the rank's signature of call seq, if it has entered that call and still remembers it.
	Call(seq uint32) (plan.Signature, bool)
	// Done returns the number of the call that the rank completed last.
	Done() uint32
	Completed(seq uint32) bool
	// Failed reports whether the rank may have returned an error, and so given its buffers back to its caller.
	Failed() bool
}

// OwnStatus is a Status as its own rank sees it.
type OwnStatus interface {
	Status
	// Enter records that the rank has begun a call. An implementation that blocks must return when the call's ctx ends.
	Enter(ctx context.Context, sig *plan.Signature)
	// Complete records that the rank has sent all that call seq owes to its peers.
	Complete(seq uint32)
	// SetFailed is sequentially consistent with PeerMemory.SetWriting, and is safe from any goroutine.
	SetFailed()
}

// StatusPages is an optional ability of an Endpoint: it keeps each rank's status
// where the local peers can read it, even once the rank is stopped or dead.
type StatusPages interface {
	// OwnStatus is valid from Reserve to Detach.
	OwnStatus() OwnStatus
	// Status is valid from Attach to Detach. It is nil for a rank that is not local.
	Status(rank int) Status
}

// VotePage records a rank's last vote, and outlasts the rank. Only the rank itself writes it.
type VotePage struct {
	// Vote is the last epoch that the rank has taken part in deciding. It is stored before anybody is told.
	Vote atomic.Uint64
	// Left is 1 once the rank will never act again in this init, though its process may live on.
	Left atomic.Uint32
}

// VotePages is an optional ability of a Transport: it keeps each rank's VotePage where the local peers can read it.
type VotePages interface {
	// VotePage returns the page of this rank or a local peer, which is valid until Close.
	// It returns nil for a peer that has not got as far as reserving an endpoint.
	VotePage(worldRank int) *VotePage
}

// QuietCloser is an optional ability of an Endpoint: it can close without a message to the peers that close theirs at about the same time.
type QuietCloser interface {
	// CloseQuietly comes before Detach, if the endpoint is attached and no rank is known to have
	// failed. It reports whether the peers can be told of the close a little later.
	CloseQuietly() bool
	// MayBeOpen returns the world ranks of the peers that are not known to have closed the
	// endpoint. It is safe from any goroutine after Attach, even after Close.
	MayBeOpen() []int
}

// Reuser is an optional ability of a view's Endpoint: it hands its healthy connections over to the communicator's next view.
type Reuser interface {
	// KeepIdle comes before Close, and sets the healthy connections aside.
	KeepIdle()
	// OfferIdle describes, by the peer's world rank, the connections that earlier views have set aside.
	OfferIdle() map[int][]byte
	// AdoptIdle is given what each peer has offered this rank, and comes before any use of the links.
	// It takes over the connections that both ends have offered, and closes the rest.
	AdoptIdle(offers map[int][]byte)
}

// HostNetwork is an optional ability of a Transport that carries data between hosts.
type HostNetwork interface {
	// ReachesAllHosts reports whether any two ranks on different hosts reach each other by this transport.
	// All ranks must give the same answer, since they choose their algorithms by it.
	ReachesAllHosts() bool
}

// SocketReader is an optional ability of a Transport, for judging the health of its links.
type SocketReader interface {
	// ReadSockets returns the kernel's statistics of every socket that carries data.
	ReadSockets() []linkhealth.SocketStats
}
