package route

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Listener is a TCP port that a rank or a rendezvous listens on.
type Listener struct {
	Port    uint16
	sockets []*net.TCPListener
	running context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
}

// Listen opens a port, or any if it is 0, on the given addresses, or on all if there are none.
func Listen(addresses []netip.Addr, port uint16) (*Listener, error) {
	l := &Listener{Port: port}
	l.running, l.cancel = context.WithCancel(context.Background())
	if len(addresses) == 0 {
		addresses = []netip.Addr{{}}
	}
	for _, a := range addresses {
		// Go would listen for multipath TCP, whose sockets are slower.
		var config net.ListenConfig
		config.SetMultipathTCP(false)
		socket, err := config.Listen(l.running, "tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a, l.Port)).String())
		if err != nil {
			l.Close()
			return nil, err
		}
		l.sockets = append(l.sockets, socket.(*net.TCPListener))
		l.Port = uint16(socket.Addr().(*net.TCPAddr).Port)
	}
	return l, nil
}

// Listen opens a free port of the range. It binds only the given addresses if
// the settings name interfaces or all are loopback ones, and otherwise all.
// The port avoid, which the rendezvous needs, is taken only if no other is free.
func (s Settings) Listen(own []Interface, addresses []netip.Addr, avoid uint16) (*Listener, error) {
	var bound []netip.Addr
	if s.Names != "" || addresses[0].IsLoopback() {
		for _, a := range addresses {
			for _, i := range own {
				if i.Has(a) {
					bound = append(bound, zoned(a, i))
					break
				}
			}
		}
	}
	var err error
	for _, port := range s.ports(avoid) {
		var l *Listener
		if l, err = Listen(bound, port); err == nil {
			return l, nil
		}
		if !fault.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if s.Ports != "" && fault.Is(err, syscall.EADDRINUSE) {
		return nil, fault.New(errcode.System, "every port of %s=%s is taken: each rank on a host needs one", param.PortRange, s.Ports)
	}
	return nil, fault.From(err).In("opening a port for other ranks")
}

// ports lists those to try, in random order, with avoid last.
func (s Settings) ports(avoid uint16) []uint16 {
	first, last := s.portRange()
	if first == 0 {
		return make([]uint16, 8) // any port may yet be taken on a second address
	}
	var ports []uint16
	for _, offset := range rand.Perm(last - first + 1) {
		ports = append(ports, uint16(first+offset))
	}
	if i := slices.Index(ports, avoid); i >= 0 {
		ports = append(slices.Delete(ports, i, i+1), avoid)
	}
	return ports
}

func zoned(a netip.Addr, i Interface) netip.Addr {
	if a.Is6() && a.IsLinkLocalUnicast() {
		return a.WithZone(i.Name)
	}
	return a
}

// portRange reads text that config has checked. It gives 0 to 0 for any port.
func (s Settings) portRange() (first, last int) {
	from, to, isRange := strings.Cut(s.Ports, "-")
	first, _ = strconv.Atoi(strings.TrimSpace(from))
	last = first
	if isRange {
		last, _ = strconv.Atoi(strings.TrimSpace(to))
	}
	return first, last
}

// Loopback returns this host's loopback address.
func (s Settings) Loopback(own []Interface) (netip.Addr, error) {
	for _, i := range own {
		for _, a := range i.Addresses {
			if a.IsLoopback() && s.allows(a) {
				return a, nil
			}
		}
	}
	return netip.Addr{}, fault.New(errcode.System, "ranks of one host that share no memory need a loopback interface that is up")
}

// Serve has each connection prove the key, and then calls accept with it,
// or refused, which may be nil. Each gets a goroutine. Close cancels the context.
func (l *Listener) Serve(key control.Key, accept func(context.Context, *control.Conn), refused func(*fault.Error)) {
	authenticator := &control.Authenticator{Key: key, Accept: accept, Refused: refused}
	for _, socket := range l.sockets {
		authenticator.Serve(l.running, &l.work, func() (*control.Conn, error) {
			conn, err := socket.AcceptTCP()
			if err != nil {
				return nil, err
			}
			return control.OverTCP(conn), nil
		})
	}
}

// Stop frees the port. Connections that have been accepted are still served.
func (l *Listener) Stop() {
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
}

// Close frees the port, and waits for the goroutines of Serve.
func (l *Listener) Close() {
	l.Stop()
	l.cancel()
	l.work.Wait()
}

// At returns the port under each address.
func (l *Listener) At(addresses []netip.Addr) []netip.AddrPort {
	at := make([]netip.AddrPort, len(addresses))
	for i, a := range addresses {
		at[i] = netip.AddrPortFrom(a, l.Port)
	}
	return at
}
