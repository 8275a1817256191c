//go:build linux

// Package netns makes hosts on one machine, as namespaces joined by a bridge.
//
// The namespaces have no names. Each lasts as long as a process that ends with
// this one, and none has a route out. It needs root, iproute2 and util-linux.
package netns

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// ErrUnavailable is wrapped by the error of New if this user or machine cannot make hosts.
var ErrUnavailable = errors.New("network namespaces are unavailable")

// Family says which addresses a host has on the bridge. Loopback always has both.
type Family int

// These are the families.
const (
	IPv4 Family = iota
	IPv6
	DualStack
)

// Spec describes a host. The zero Spec is a plain one.
type Spec struct {
	Name   string // its host name, which need not be unique; by default host0, host1, ...
	Family Family
	// EtcHosts follows localhost in its /etc/hosts, the only source of names.
	// By default it maps the name of each host to its addresses.
	EtcHosts string
	Docker   bool  // add docker0, which is 172.17.0.1 on every host
	DeadEnd  bool  // add dead0, whose subnet is the same on every host but leads nowhere
	Isolated int   // add this many interfaces, aux0 and so on, each in a subnet that leads nowhere
	Rate     int64 // if positive, the bits per second to the bridge, and from it
}

// Host is a running host. Its interface on the bridge is eth0, which it lists last.
type Host struct {
	*namespace
	Name       string
	IPv4, IPv6 netip.Addr // of eth0; invalid if it has none
}

// Addr returns the host's IPv4 address, or else its IPv6 address.
func (h *Host) Addr() netip.Addr { return cmp.Or(h.IPv4, h.IPv6) }

// Address returns Addr and port as host:port.
func (h *Host) Address(port uint16) string { return netip.AddrPortFrom(h.Addr(), port).String() }

// Network is hosts on one bridge.
type Network struct {
	Hosts  []*Host
	bridge *namespace
}

const maxHosts = 250

// New makes a host for each spec, and returns once they can reach each other.
func New(specs ...Spec) (_ *Network, err error) {
	if len(specs) > maxHosts {
		return nil, fmt.Errorf("%d hosts are too many; the most is %d", len(specs), maxHosts)
	}
	n := &Network{}
	if n.bridge, err = newNamespace(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if err := n.bridge.Shell("ip link add name br0 up type bridge mcast_snooping 0"); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var names strings.Builder
	for i, spec := range specs {
		h := &Host{Name: cmp.Or(spec.Name, fmt.Sprint("host", i))}
		if h.namespace, err = newNamespace(); err != nil {
			return nil, err
		}
		n.Hosts = append(n.Hosts, h)
		if spec.Family != IPv6 {
			h.IPv4 = netip.MustParseAddr(fmt.Sprint("10.77.0.", i+1))
			fmt.Fprintln(&names, h.IPv4, h.Name)
		}
		if spec.Family != IPv4 {
			h.IPv6 = netip.MustParseAddr(fmt.Sprint("fd77::", i+1))
			fmt.Fprintln(&names, h.IPv6, h.Name)
		}
	}
	for i, spec := range specs {
		h := n.Hosts[i]
		if err := h.Shell(identity, h.Name, cmp.Or(spec.EtcHosts, names.String())); err != nil {
			return nil, fmt.Errorf("name %s: %w", h.Name, err)
		}
		if err := n.wire(i, spec); err != nil {
			return nil, fmt.Errorf("connect %s: %w", h.Name, err)
		}
	}
	return n, n.awaitLinks()
}

// identity gives a host its name ($1), its /etc/hosts ($2) and a /sys that lists
// its own interfaces. Its /run is empty, which hides the machine's resolvers.
const identity = `
printf %s "$1" >/proc/sys/kernel/hostname
mount -n -t tmpfs -o mode=755 tmpfs /run
printf '127.0.0.1 localhost\n::1 localhost\n%s\n' "$2" >/run/hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' >/run/nsswitch.conf
mount -n --bind /run/hosts /etc/hosts
[ ! -e /etc/nsswitch.conf ] || mount -n --bind /run/nsswitch.conf /etc/nsswitch.conf
mkdir /run/sys
mount -n -t sysfs sysfs /run/sys
[ ! -d /sys/fs/cgroup ] || mount -n --rbind /sys/fs/cgroup /run/sys/fs/cgroup
mount -n --move /run/sys /sys
[ ! -d /proc/sys/net/ipv6 ] || echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
`

// wire gives host i its interfaces.
func (n *Network) wire(i int, spec Spec) error {
	h, port := n.Hosts[i], fmt.Sprint("port", i)
	script := []string{"ip link set dev lo up"}
	add := func(format string, args ...any) { script = append(script, fmt.Sprintf(format, args...)) }
	up := func(name, v4, v6 string) {
		if spec.Family == IPv4 {
			add("[ ! -d /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/%s/disable_ipv6", name)
		} else {
			add("ip address add %s/64 dev %s nodad", v6, name)
		}
		if spec.Family != IPv6 {
			add("ip address add %s/16 dev %s", v4, name)
		}
		add("ip link set dev %s up", name)
	}
	// The other end of an interface that leads nowhere is up in the bridge's namespace, but not on the bridge.
	var bridgeSide []string
	veth := func(name, peer, options string) {
		add("ip link add name %s type veth peer name %s netns %d", name, peer, n.bridge.pid())
		bridgeSide = append(bridgeSide, fmt.Sprintf("ip link set dev %s %s up", peer, options))
	}
	if spec.Docker {
		veth("docker0", port+"docker", "")
		up("docker0", "172.17.0.1", "fd17::1")
	}
	if spec.DeadEnd {
		veth("dead0", port+"dead", "")
		up("dead0", fmt.Sprint("10.66.0.", i+1), fmt.Sprint("fd66::", i+1))
	}
	for k := range spec.Isolated {
		name := fmt.Sprint("aux", k)
		veth(name, port+name, "")
		up(name, fmt.Sprintf("10.%d.%d.1", 100+k, i), fmt.Sprintf("fd20:%d::%d", k, i+1))
	}
	veth("eth0", port, "master br0")
	up("eth0", h.IPv4.String(), h.IPv6.String())
	if spec.Rate > 0 {
		script = append(script, limit("eth0", spec.Rate))
		bridgeSide = append(bridgeSide, limit(port, spec.Rate))
	}
	if err := h.Shell(strings.Join(script, "\n")); err != nil {
		return err
	}
	return n.bridge.Shell(strings.Join(bridgeSide, "\n"))
}

// limit is the command that shapes what an interface sends. The bucket holds a
// millisecond of traffic, and at least a whole offloaded segment.
func limit(name string, rate int64) string {
	return fmt.Sprintf("tc qdisc add dev %s root tbf rate %dbit burst %d latency 50ms", name, rate, max(rate/8/1000, 96<<10))
}

// awaitLinks waits for the kernel, which notices a carrier up to a second late.
func (n *Network) awaitLinks() error {
	deadline := time.Now().Add(30 * time.Second)
	for i, h := range n.Hosts {
		for {
			err := errors.Join(h.Shell("ip link show dev eth0 | grep -q 'state UP'"),
				n.bridge.Shell(`ip -details link show dev "port$1" | grep -q 'state forwarding'`, fmt.Sprint(i)))
			if err == nil {
				break
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("the link of %s stays down: %w", h.Name, err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// Close kills whatever still runs on the hosts, and removes them.
func (n *Network) Close() {
	for _, h := range n.Hosts {
		h.close()
	}
	n.bridge.close()
}
