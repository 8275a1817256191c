package bootstrap

import (
	"net/netip"

	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/topo"
)

// Network is how a rank is to use TCP.
type Network struct {
	route.Settings
	TLS      bool
	Hardware *topo.Host
}

// Check refuses a choice of interfaces that leaves none.
func (n *Network) Check() error {
	own, err := route.Interfaces()
	if err == nil {
		_, err = n.Select(own)
	}
	return err
}

// offer returns the addresses for a rank on a NUMA node, where turn others come before it.
func (n *Network) offer(own []route.Interface, node, turn int, via netip.Addr) ([]netip.Addr, route.NIC, error) {
	chosen, err := n.Select(own)
	if err != nil {
		return nil, route.NIC{}, err
	}
	var nics []route.NIC
	for _, nic := range n.Hardware.NICsFor(node, turn) {
		nics = append(nics, route.NIC{Name: nic.Name, Speed: nic.Speed, Virtual: nic.Virtual})
	}
	offer, nic := route.Offer(chosen, nics, via)
	return offer, nic, nil
}

// reason says why an address is the first that a rank offers.
func (n *Network) reason(first, via netip.Addr) string {
	switch {
	case !via.IsValid():
		return "all ranks are on one machine"
	case n.Names != "":
		return "it is the best that " + n.NamesFrom + "=" + n.Names + " leaves"
	case first == via.WithZone(""):
		return "the rendezvous went through it, and no physical NIC is better"
	}
	return "it is the best by kind, speed and nearness to the rank"
}
