package doctorcmd

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

// iface is a network interface that is up and has an address.
type iface struct {
	Name  string `json:"name"`
	MTU   int    `json:"mtu"`
	Speed int64  `json:"speed_bits_per_s,omitempty"` // 0 if unknown or virtual

	addresses []netip.Addr
	physical  bool
	carrier   bool
}

// listInterfaces returns all but loopback, best first.
func listInterfaces(hardware *topo.Host) (list []iface) {
	nics := hardware.NICsFor(-1, 0)
	place := func(name string) int { return slices.IndexFunc(nics, func(n topo.NIC) bool { return n.Name == name }) }
	all, _ := net.Interfaces() // init reports a failure
	for _, i := range all {
		if i.Flags&net.FlagUp == 0 || i.Flags&net.FlagLoopback != 0 {
			continue
		}
		found := iface{Name: i.Name, MTU: i.MTU, carrier: i.Flags&net.FlagRunning != 0}
		if p := place(i.Name); p >= 0 && !nics[p].Virtual {
			found.physical, found.Speed = true, nics[p].Speed
		}
		addresses, _ := i.Addrs() // one that has just gone has none
		for _, a := range addresses {
			if p, err := netip.ParsePrefix(a.String()); err == nil {
				found.addresses = append(found.addresses, p.Addr())
			}
		}
		if len(found.addresses) > 0 {
			list = append(list, found)
		}
	}
	slices.SortStableFunc(list, func(a, b iface) int { return place(a.Name) - place(b.Name) })
	return list
}

func checkInterfaces(all []iface) (found []finding) {
	var usable []string
	for _, i := range all {
		at := slices.IndexFunc(i.addresses, netip.Addr.IsGlobalUnicast)
		switch {
		case at >= 0 && i.carrier && i.Speed > 0:
			usable = append(usable, fmt.Sprintf("%s %v, MTU %d, %s", i.Name, i.addresses[at], i.MTU, units.BitRate(float64(i.Speed))))
		case at >= 0 && i.carrier:
			usable = append(usable, fmt.Sprintf("%s %v, MTU %d", i.Name, i.addresses[at], i.MTU))
		case at >= 0 && i.physical:
			found = append(found, interfacesCheck.problem(levelWarning, fmt.Sprintf("check its cable and switch port, or leave it out with %s=^=%s", param.SocketIfname, i.Name),
				"%s has the address %v, but no link", i.Name, i.addresses[at]))
		}
	}
	if usable == nil {
		return append(found, interfacesCheck.problem(levelNote, "for a job across hosts, bring one up and give it an address",
			"no interface has a link and a routable address"))
	}
	return append(found, interfacesCheck.ok("%s", joinFirst(usable, "; ")))
}

// inUse returns the interfaces that hold this end of a connection to another machine.
func inUse(all []iface) (used []iface) {
	connections := listConnections()
	for _, i := range all {
		if slices.ContainsFunc(connections, func(c connection) bool { return slices.Contains(i.addresses, c.local.Addr()) }) {
			used = append(used, i)
		}
	}
	return used
}
