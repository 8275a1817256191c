package bootstrap

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/topo"
)

// host reads interfaces written as "name address address".
func host(specs ...string) (all []route.Interface) {
	for _, spec := range specs {
		words := strings.Fields(spec)
		i := route.Interface{Name: words[0]}
		for _, a := range words[1:] {
			i.Addresses = append(i.Addresses, netip.MustParseAddr(a))
		}
		all = append(all, i)
	}
	return all
}

func TestOrderOfTheOffer(t *testing.T) {
	const lo, docker = "lo 127.0.0.1 ::1", "docker0 172.17.0.1"
	fast, slow := topo.NIC{Name: "ib0", Speed: 100e9}, topo.NIC{Name: "eth0", Speed: 1e9}
	for name, c := range map[string]struct {
		own            []route.Interface
		nics           []topo.NIC
		via, want, nic string
	}{
		"bridges last":           {host(lo, docker, "tun0 10.8.0.1", "eth0 10.0.0.1"), []topo.NIC{slow}, "", "[10.0.0.1 10.8.0.1 172.17.0.1]", "eth0"},
		"a faster NIC than via":  {host("eth0 10.0.0.1", "ib0 10.1.0.1"), []topo.NIC{fast, slow}, "10.0.0.1", "[10.1.0.1 10.0.0.1]", "ib0"},
		"a slow tunnel as via":   {host("tap0 10.9.0.1", "tun0 10.8.0.1", "ib0 10.1.0.1"), []topo.NIC{fast}, "10.8.0.1", "[10.1.0.1 10.8.0.1 10.9.0.1]", "ib0"},
		"a bond as via":          {host("eth0 10.0.0.1", "bond0 10.2.0.1"), []topo.NIC{slow, {Name: "bond0", Speed: 2e9, Virtual: true}}, "10.2.0.1", "[10.2.0.1 10.0.0.1]", "bond0"},
		"via in a container":     {host("net1 10.3.0.1", "veth0 10.0.0.1 fd00::1"), nil, "fd00::1", "[fd00::1 10.0.0.1 10.3.0.1]", "veth0"},
		"link-local is left out": {host(lo, "eth0 fe80::1 10.0.0.1"), nil, "", "[10.0.0.1]", "eth0"},
		"link-local as via":      {host(docker, "eth0 fe80::1"), nil, "fe80::1%eth0", "[fe80::1 172.17.0.1]", "eth0"},
		"link-local alone":       {host(lo, "eth0 fe80::1"), nil, "", "[fe80::1]", "eth0"},
		"loopback alone":         {host(lo), nil, "", "[127.0.0.1 ::1]", "lo"},
		"nothing":                {nil, nil, "", "[]", ""},
	} {
		via, _ := netip.ParseAddr(c.via)
		if offer, nic := chooseOffer(c.own, c.nics, via); fmt.Sprint(offer) != c.want || nic.Name != c.nic {
			t.Errorf("%s: got %v on %q, want %s on %q", name, offer, nic.Name, c.want, c.nic)
		}
	}
}

func TestOfferIsBoundedAndKeepsVia(t *testing.T) {
	var specs []string
	for i := range 200 {
		specs = append(specs, fmt.Sprintf("veth%d 10.0.%d.1", i, i))
	}
	via := netip.MustParseAddr("10.0.199.1")
	if offer, _ := chooseOffer(host(specs...), nil, via); len(offer) != maxOffer || offer[0] != via {
		t.Errorf("got %v", offer)
	}
}

func TestOfferKeepsTheAddressThatIsKnownToWork(t *testing.T) {
	var all []route.Interface
	var nics []topo.NIC
	for i := range maxOffer + 2 {
		name := fmt.Sprint("eth", i)
		all = append(all, route.Interface{Name: name, Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(i), 1})}})
		nics = append(nics, topo.NIC{Name: name, Speed: 1e9})
	}
	via := all[len(all)-1].Addresses[0]
	if offer, _ := chooseOffer(all, nics, via); len(offer) != maxOffer || !slices.Contains(offer, via) {
		t.Errorf("the offer is %v", offer)
	}
}
