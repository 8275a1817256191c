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
