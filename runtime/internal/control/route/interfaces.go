// Package route connects ranks over TCP: it lists the interfaces that a rank
// may use, listens on their addresses, and tries a peer's until one proves to be that peer.
package route

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Interface is a network interface that is up.
type Interface struct {
	Name      string
	Addresses []netip.Addr // a link-local one has no zone
}

// Interfaces lists this host's, in the system's order.
func Interfaces() ([]Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, fault.From(err).In("listing the network interfaces")
	}
	var up []Interface
	for _, i := range all {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		found := Interface{Name: i.Name}
		addresses, _ := i.Addrs() // one that has just gone has none
		for _, a := range addresses {
			if p, err := netip.ParsePrefix(a.String()); err == nil {
				found.Addresses = append(found.Addresses, p.Addr())
			}
		}
		up = append(up, found)
	}
	return up, nil
}

// Has reports whether a is one of the interface's addresses.
func (i Interface) Has(a netip.Addr) bool {
	return slices.Contains(i.Addresses, a.WithZone("").Unmap())
}

// IsOwn reports whether an address leads to this host.
func IsOwn(own []Interface, a netip.Addr) bool {
	return a.IsLoopback() || a.IsUnspecified() || slices.ContainsFunc(own, func(i Interface) bool { return i.Has(a) })
}

// Settings are what a user may say about sockets.
type Settings struct {
	// Names selects interfaces, in NCCL's syntax, and NamesFrom is the variable that it came from.
	Names, NamesFrom string
	// Family is "AF_INET" or "AF_INET6". Anything else allows both.
	Family string
	// Ports is FIRST-LAST, one port, or "" for any.
	Ports string
}

func (s Settings) selects(name string) bool {
	list, exclude := strings.CutPrefix(s.Names, "^")
	list, exact := strings.CutPrefix(list, "=")
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if name == item || !exact && item != "" && strings.HasPrefix(name, item) {
			return !exclude
		}
	}
	return exclude || s.Names == ""
}

func (s Settings) allows(a netip.Addr) bool {
	return (s.Family != "AF_INET" || a.Is4()) && (s.Family != "AF_INET6" || a.Is6())
}

// Select returns the interfaces and addresses that the settings leave, or an error that lists all.
func (s Settings) Select(all []Interface) ([]Interface, error) {
	var chosen []Interface
	var list []string
	for _, i := range all {
		list = append(list, fmt.Sprint(i.Name, " ", i.Addresses))
		i.Addresses = slices.DeleteFunc(slices.Clone(i.Addresses), func(a netip.Addr) bool { return !s.allows(a) })
		if len(i.Addresses) > 0 && s.selects(i.Name) {
			chosen = append(chosen, i)
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	var causes []string
	if s.Names != "" {
		causes = append(causes, s.NamesFrom+"="+s.Names)
	}
	if !s.allows(netip.IPv4Unspecified()) || !s.allows(netip.IPv6Unspecified()) {
		causes = append(causes, fmt.Sprint(param.SocketFamily, "=", s.Family))
	}
	why := "there is no interface with an address"
	if len(causes) > 0 {
		why = "no interface with an address matches " + strings.Join(causes, " and ")
	}
	return nil, fault.New(errcode.InvalidArgument, "%s; those that are up are %s", why, cmp.Or(strings.Join(list, ", "), "none"))
}

// CheckFamily returns an error if the address family excludes all that the named
// interfaces have, or all of their addresses that another host could use.
func (s Settings) CheckFamily(all []Interface) error {
	var allowed, excluded []netip.Addr
	for _, i := range all {
		for _, a := range i.Addresses {
			switch {
			case !s.selects(i.Name):
			case s.allows(a):
				allowed = append(allowed, a)
			default:
				excluded = append(excluded, a)
			}
		}
	}
	losesAll := len(allowed) == 0 && len(excluded) > 0
	losesRoutable := !slices.ContainsFunc(allowed, netip.Addr.IsGlobalUnicast) && slices.ContainsFunc(excluded, netip.Addr.IsGlobalUnicast)
	if losesAll || losesRoutable {
		return fault.New(errcode.InvalidArgument, "%s excludes %v, and leaves no routable address", s.Family, excluded)
	}
	return nil
}
