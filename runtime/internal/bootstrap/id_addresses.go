package bootstrap

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/topo"
)

// likeliestFirst reorders and extends an offer that may be too long for a unique id.
// The addresses of this host's name come first, since the site has chosen those for
// other hosts to use, and Gloo uses them. One address of each interface follows.
func likeliestFirst(ctx context.Context, chosen []route.Interface, nics []topo.NIC, offer []netip.Addr) []netip.Addr {
	named := hostNameAddresses(ctx)
	var first []netip.Addr
	var narrowed []route.Interface
	for _, i := range chosen {
		global := slices.DeleteFunc(i.Addresses, func(a netip.Addr) bool { return !a.IsGlobalUnicast() })
		for _, a := range global {
			if slices.Contains(named, a) {
				first = append(first, a)
			}
		}
		if len(global) > 0 {
			shortest := slices.MinFunc(global, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
			narrowed = append(narrowed, route.Interface{Name: i.Name, Addresses: []netip.Addr{shortest}})
		}
	}
	oneOfEach, _ := chooseOffer(narrowed, nics, netip.Addr{})
	var ordered []netip.Addr
	for _, a := range slices.Concat(first, oneOfEach, offer) {
		if !slices.Contains(ordered, a) {
			ordered = append(ordered, a)
		}
	}
	return ordered
}

// hostNameAddresses returns what this host's name resolves to, which may be nothing.
func hostNameAddresses(ctx context.Context) []netip.Addr {
	name, err := os.Hostname()
	if err != nil {
		return nil
	}
	resolved, _ := route.Resolve(ctx, net.JoinHostPort(name, "0"))
	var addresses []netip.Addr
	for _, at := range resolved {
		addresses = append(addresses, at.Addr())
	}
	return addresses
}
