package bootstrap

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// localServers maps each ID of ServeLocalID to its *Server, until that ends or is exposed.
var localServers sync.Map

// ServeLocalID makes an id and starts its rendezvous, which only this machine's ranks reach until ExposeID.
func ServeLocalID(ctx context.Context, network *Network, expiry time.Duration) (ID, error) {
	id, s, err := ServeID(ctx, nil, expiry)
	if err != nil {
		return ID{}, err
	}
	// An id with no address would tell its ranks that the whole job is on one host, which is not yet known.
	loopback := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	id.setAddresses(loopback, 0)
	if !control.HostWide {
		port, err := route.Listen(loopback, 0)
		if err != nil {
			s.Close()
			return ID{}, err
		}
		s.servePort(port, network.TLS)
		id.setAddresses(loopback, port.Port)
	}
	localServers.Store(id, s)
	context.AfterFunc(s.running, func() { localServers.Delete(id) })
	return id, nil
}

// ExposeID opens a port for the rendezvous of a local id, and returns the id for ranks on any host.
// If it cannot, it ends the rendezvous, since those ranks will never come.
func ExposeID(ctx context.Context, network *Network, id ID) (ID, error) {
	found, ok := localServers.LoadAndDelete(id)
	if !ok {
		return ID{}, fault.New(errcode.InvalidUsage, "the id does not come from NewLocalID in this process, has been exposed before, or its rendezvous has ended")
	}
	return found.(*Server).expose(ctx, network, id)
}
