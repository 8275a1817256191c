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

// Door is a TCP port that a rank or a rendezvous listens on.
type Door struct {
	Port      uint16
	listeners []*net.TCPListener
	open      context.Context
	shut      context.CancelFunc
	work      sync.WaitGroup
}

// Listen opens a port, or any if it is 0, on the given addresses, or on all if there are none.
func Listen(addresses []netip.Addr, port uint16) (*Door, error) {
	d := &Door{Port: port}
	d.open, d.shut = context.WithCancel(context.Background())
	if len(addresses) == 0 {
		addresses = []netip.Addr{{}}
	}
	for _, a := range addresses {
		// Go would listen for multipath TCP, whose sockets are slower.
		var config net.ListenConfig
		config.SetMultipathTCP(false)
		l, err := config.Listen(d.open, "tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a, d.Port)).String())
		if err != nil {
			d.Close()
			return nil, err
		}
		d.listeners, d.Port = append(d.listeners, l.(*net.TCPListener)), uint16(l.Addr().(*net.TCPAddr).Port)
	}
	return d, nil
}

// Listen opens a free port of the range. It binds only the given addresses if
// the settings name interfaces or all are loopback ones, and otherwise all.
// It takes the port spare only if no other is free.
func (s Settings) Listen(own []Interface, addresses []netip.Addr, spare uint16) (*Door, error) {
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
	for _, port := range s.ports(spare) {
		var d *Door
		if d, err = Listen(bound, port); err == nil {
			return d, nil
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

// ports lists those to try, from a random one on, with spare last.
func (s Settings) ports(spare uint16) []uint16 {
	first, last := s.portRange()
	if first == 0 {
		return make([]uint16, 8) // any port may yet be taken on a second address
	}
	ports := make([]uint16, last-first+1)
	for i, start := 0, rand.IntN(len(ports)); i < len(ports); i++ {
		ports[i] = uint16(first + (start+i)%len(ports))
	}
	if i := slices.Index(ports, spare); i >= 0 {
		ports = append(slices.Delete(ports, i, i+1), spare)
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
	if last = first; isRange {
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

// Serve has each caller prove the key, and then calls admit with its connection,
// or turnAway, which may be nil. Each gets a goroutine. Close cancels the context.
func (d *Door) Serve(key control.Key, admit func(context.Context, *control.Conn), turnAway func(error)) {
	gate := &control.Gate{Key: key, Admit: admit, TurnAway: turnAway}
	for _, l := range d.listeners {
		gate.Serve(d.open, &d.work, func() (*control.Conn, error) {
			socket, err := l.AcceptTCP()
			if err != nil {
				return nil, err
			}
			return control.OverTCP(socket), nil
		})
	}
}

// Stop frees the port. Callers that have come are still attended to.
func (d *Door) Stop() {
	for _, l := range d.listeners {
		_ = l.Close()
	}
}

// Close frees the port, and waits for the goroutines of Serve.
func (d *Door) Close() {
	d.Stop()
	d.shut()
	d.work.Wait()
}

// At lists the door under each address.
func (d *Door) At(addresses []netip.Addr) []netip.AddrPort {
	at := make([]netip.AddrPort, len(addresses))
	for i, a := range addresses {
		at[i] = netip.AddrPortFrom(a, d.Port)
	}
	return at
}
