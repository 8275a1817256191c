package route

import (
	"context"
	"net/netip"
	"strconv"

	"github.com/goccl/goccl/runtime/internal/control"
)

// Address is where a rank listens.
type Address struct {
	// Machine is the same for ranks that share a network stack, whatever their GOCCL_HOST_ID.
	Machine int              `json:"machine"`
	At      []netip.AddrPort `json:"at"` // best first
}

// Network is one rank's listener and the addresses of all ranks. It implements control.Network.
type Network struct {
	Rank      int
	Listener  *Listener
	Dialer    *Dialer
	Key       control.Key // the job's; see KeyOf
	Addresses []Address   // by world rank
}

// KeyOf returns the key to one rank's listener, so that a dial that reaches any other process fails.
func (n *Network) KeyOf(rank int) control.Key { return n.Key.For(strconv.Itoa(rank)) }

// Machine implements control.Network.
func (n *Network) Machine(rank int) int { return n.Addresses[rank].Machine }

// OnOtherMachine reports whether a peer is on another machine than this rank.
func (n *Network) OnOtherMachine(peer int) bool { return n.Machine(peer) != n.Machine(n.Rank) }

// Dial implements control.Network.
func (n *Network) Dial(ctx context.Context, peer int) (conn *control.Conn, err error) {
	// A listener hangs up on a rank that has been stopped for long in the handshake, so there are two tries.
	for range 2 {
		conn, err = n.Dialer.Dial(ctx, n.Addresses[peer].At, n.OnOtherMachine(peer), n.KeyOf(peer))
		if !control.HungUp(err) {
			break
		}
	}
	return conn, err
}

// Close implements control.Network.
func (n *Network) Close() { n.Listener.Close() }
