package bootstrap

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/topo"
)

// Network is how a rank is to use TCP.
type Network struct {
	route.Settings
	TLS      bool
	Hardware *topo.Host
}

// bridges start the names of interfaces that seldom lead to another host.
var bridges = []string{"docker", "virbr", "br-", "cni", "podman", "lxc", "lxd", "veth"}

// chooseOffer returns the addresses of the chosen interfaces, best first, and the NIC
// of the first. nics is in the order that suits the rank. via, if valid, is an
// address by which another host has been reached.
func chooseOffer(chosen []route.Interface, nics []topo.NIC, via netip.Addr) ([]netip.Addr, topo.NIC) {
	place := func(i route.Interface) int {
		return slices.IndexFunc(nics, func(n topo.NIC) bool { return n.Name == i.Name })
	}
	nic := func(i route.Interface) topo.NIC {
		if p := place(i); p >= 0 {
			return nics[p]
		}
		return topo.NIC{Name: i.Name, Virtual: true}
	}
	var fastest int64
	for _, i := range chosen {
		if n := nic(i); !n.Virtual {
			fastest = max(fastest, n.Speed)
		}
	}
	class := func(i route.Interface) int {
		switch n := nic(i); {
		case i.Has(via) && (n.Virtual && n.Speed >= fastest || fastest == 0):
			return 0 // a bond, a VLAN or a container's end, which is known to work
		case !n.Virtual:
			return 1
		case i.Has(via):
			return 2
		case !slices.ContainsFunc(bridges, func(prefix string) bool { return strings.HasPrefix(i.Name, prefix) }):
			return 3
		}
		return 4
	}
	ordered := slices.SortedStableFunc(slices.Values(chosen), func(a, b route.Interface) int {
		return cmp.Or(class(a)-class(b), cmp.Compare(uint(place(a)), uint(place(b))))
	})

	// Loopback and link-local addresses count only for want of others, or where one is known to work.
	for _, usable := range []func(netip.Addr) bool{
		func(a netip.Addr) bool { return a.IsGlobalUnicast() || a == via.WithZone("") && !a.IsLoopback() },
		netip.Addr.IsLinkLocalUnicast,
		netip.Addr.IsLoopback,
	} {
		var offer []netip.Addr
		var first topo.NIC
		for _, i := range ordered {
			addresses := slices.DeleteFunc(slices.Clone(i.Addresses), func(a netip.Addr) bool { return !usable(a) })
			if at := slices.Index(addresses, via.WithZone("")); at > 0 {
				addresses[0], addresses[at] = addresses[at], addresses[0]
			}
			if len(offer) == 0 {
				first = nic(i)
			}
			offer = append(offer, addresses...)
		}
		if at := slices.Index(offer, via.WithZone("")); at >= maxOffer {
			offer[maxOffer-1] = offer[at] // it is the one that is known to work
		}
		if len(offer) > 0 {
			return offer[:min(len(offer), maxOffer)], first
		}
	}
	return nil, topo.NIC{}
}

// maxOffer bounds the table of addresses on hosts with hundreds of virtual interfaces.
const maxOffer = 16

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
