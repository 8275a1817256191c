package route

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// host reads interfaces written as "name address address".
func host(specs ...string) (all []Interface) {
	for _, spec := range specs {
		words := strings.Fields(spec)
		i := Interface{Name: words[0]}
		for _, a := range words[1:] {
			i.Addresses = append(i.Addresses, netip.MustParseAddr(a))
		}
		all = append(all, i)
	}
	return all
}

func TestSelect(t *testing.T) {
	all := host("lo 127.0.0.1 ::1", "eth1 10.0.1.1", "eth10 10.0.10.1 fd00::1", "ib0 fd01::1", "bare")
	for _, c := range []struct{ names, family, want string }{
		{"", "any", "lo eth1 eth10 ib0"},
		{"eth1", "", "eth1 eth10"},
		{"=eth1", "", "eth1"},
		{"ib, eth10", "", "eth10 ib0"},
		{"eth1,", "", "eth1 eth10"},
		{"=lo,ib0,eth", "", "lo ib0"},
		{"^eth1", "", "lo ib0"},
		{"^lo,", "", "eth1 eth10 ib0"},
		{"^=eth1,lo", "", "eth10 ib0"},
		{"", "AF_INET", "lo eth1 eth10"},
		{"eth", "AF_INET6", "eth10"},
	} {
		s := Settings{Names: c.names, Family: c.family}
		chosen, err := s.Select(all)
		var names []string
		for _, i := range chosen {
			if names = append(names, i.Name); slices.ContainsFunc(i.Addresses, func(a netip.Addr) bool { return !s.allows(a) }) {
				t.Errorf("%+v leaves %v", s, i)
			}
		}
		if got := strings.Join(names, " "); got != c.want || err != nil {
			t.Errorf("%+v selects %q (%v), want %q", s, got, err, c.want)
		}
	}

	_, err := Settings{Names: "ib", NamesFrom: "NCCL_SOCKET_IFNAME", Family: "AF_INET"}.Select(all)
	for _, phrase := range []string{"NCCL_SOCKET_IFNAME=ib and GOCCL_SOCKET_FAMILY=AF_INET", "eth10 [10.0.10.1 fd00::1]", "ib0 [fd01::1]"} {
		if !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("%v lacks %q", err, phrase)
		}
	}
}

func TestOrderOfTheOffer(t *testing.T) {
	const lo, docker = "lo 127.0.0.1 ::1", "docker0 172.17.0.1"
	fast, slow := NIC{Name: "ib0", Speed: 100e9}, NIC{Name: "eth0", Speed: 1e9}
	for name, c := range map[string]struct {
		own            []Interface
		nics           []NIC
		via, want, nic string
	}{
		"bridges last":           {host(lo, docker, "tun0 10.8.0.1", "eth0 10.0.0.1"), []NIC{slow}, "", "[10.0.0.1 10.8.0.1 172.17.0.1]", "eth0"},
		"a faster NIC than via":  {host("eth0 10.0.0.1", "ib0 10.1.0.1"), []NIC{fast, slow}, "10.0.0.1", "[10.1.0.1 10.0.0.1]", "ib0"},
		"a slow tunnel as via":   {host("tap0 10.9.0.1", "tun0 10.8.0.1", "ib0 10.1.0.1"), []NIC{fast}, "10.8.0.1", "[10.1.0.1 10.8.0.1 10.9.0.1]", "ib0"},
		"a bond as via":          {host("eth0 10.0.0.1", "bond0 10.2.0.1"), []NIC{slow, {"bond0", 2e9, true}}, "10.2.0.1", "[10.2.0.1 10.0.0.1]", "bond0"},
		"via in a container":     {host("net1 10.3.0.1", "veth0 10.0.0.1 fd00::1"), nil, "fd00::1", "[fd00::1 10.0.0.1 10.3.0.1]", "veth0"},
		"link-local is left out": {host(lo, "eth0 fe80::1 10.0.0.1"), nil, "", "[10.0.0.1]", "eth0"},
		"link-local as via":      {host(docker, "eth0 fe80::1"), nil, "fe80::1%eth0", "[fe80::1 172.17.0.1]", "eth0"},
		"link-local alone":       {host(lo, "eth0 fe80::1"), nil, "", "[fe80::1]", "eth0"},
		"loopback alone":         {host(lo), nil, "", "[127.0.0.1 ::1]", "lo"},
		"nothing":                {nil, nil, "", "[]", ""},
	} {
		via, _ := netip.ParseAddr(c.via)
		if offer, nic := Offer(c.own, c.nics, via); fmt.Sprint(offer) != c.want || nic.Name != c.nic {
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
	if offer, _ := Offer(host(specs...), nil, via); len(offer) != maxOffer || offer[0] != via {
		t.Errorf("got %v", offer)
	}
}

func TestOrderOfDials(t *testing.T) {
	d := NewDialer(host("docker0 172.17.0.1", "eth0 10.0.0.1 fe80::1", "eth1 fe80::2"))
	offer := (&Listener{Port: 7}).At(host("peer 172.17.0.1 10.9.0.2 10.0.0.2 fe80::9")[0].Addresses)
	want := func(otherMachine bool, want string, skips int) {
		t.Helper()
		if got, skipped := d.order(offer, otherMachine); fmt.Sprint(got) != want || len(skipped) != skips {
			t.Errorf("got %v without %v, want %s", got, skipped, want)
		}
	}
	want(false, "[172.17.0.1:7 10.9.0.2:7 10.0.0.2:7 [fe80::9%eth0]:7 [fe80::9%eth1]:7]", 0)
	d.note(offer[1], silent)
	d.note(offer[2], reached)
	d.note(offer[2], silent)
	want(true, "[10.0.0.2:7 [fe80::9%eth0]:7 [fe80::9%eth1]:7 10.9.0.2:7]", 1)
}

func TestOfferKeepsTheAddressThatIsKnownToWork(t *testing.T) {
	var all []Interface
	var nics []NIC
	for i := range maxOffer + 2 {
		name := fmt.Sprint("eth", i)
		all = append(all, Interface{Name: name, Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(i), 1})}})
		nics = append(nics, NIC{Name: name, Speed: 1e9})
	}
	via := all[len(all)-1].Addresses[0]
	if offer, _ := Offer(all, nics, via); len(offer) != maxOffer || !slices.Contains(offer, via) {
		t.Errorf("the offer is %v", offer)
	}
}
