package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// ID is a unique id: the magic with the format's version, a random name, the secret, a port,
// as many addresses as fit, each after its length, and zeros.
type ID [128]byte

const (
	idMagic       = "goccl-i\x02"
	idNameAt      = len(idMagic)
	idSecretAt    = idNameAt + 9
	idPortAt      = idSecretAt + 24
	idAddressesAt = idPortAt + 2

	// idLeastAddresses is how many addresses fit even if all are IPv6 ones.
	idLeastAddresses = (len(ID{}) - idAddressesAt) / (1 + net.IPv6len)
)

func newID() ID {
	var id ID
	copy(id[:], idMagic)
	rand.Read(id[idNameAt:idPortAt])
	return id
}

// ServeID makes an id and starts its rendezvous. Without a network, only this machine's ranks can come.
func ServeID(ctx context.Context, network *Network, expiry time.Duration) (id ID, _ *Server, err error) {
	id = newID()
	var listener *route.Listener
	if network != nil {
		if listener, err = id.open(ctx, network); err != nil {
			return ID{}, nil, err
		}
	}
	s, err := id.serve(listener, network != nil && network.TLS, expiry)
	if err != nil {
		return ID{}, nil, err
	}
	return id, s, nil
}

// serve starts the id's rendezvous. It takes over the listener, which may be nil.
func (id ID) serve(listener *route.Listener, tls bool, expiry time.Duration) (*Server, error) {
	s, err := listen(id.place(), noRank)
	if err != nil {
		if listener != nil {
			listener.Close()
		}
		return nil, err
	}
	s.start(listener, tls, expiry)
	return s, nil
}

// open writes where ranks can come that the id's name does not reach. It returns no listener if they cannot.
func (id *ID) open(ctx context.Context, n *Network) (*route.Listener, error) {
	own, err := route.Interfaces()
	if err != nil || len(own) == 0 {
		return nil, nil // a sandbox, whose ranks can still meet
	}
	offer, _, err := n.offer(own, -1, 0, netip.Addr{})
	if err != nil || len(offer) == 0 || offer[0].IsLoopback() && control.HostWide {
		return nil, err
	}
	if len(offer) > idLeastAddresses {
		offer = n.likeliestFirst(ctx, own, offer)
	}
	listener, err := n.Listen(own, offer, 0)
	if err != nil {
		return nil, err
	}
	id.setAddresses(offer, listener.Port)
	return listener, nil
}

// setAddresses writes the port, and those of the addresses that fit.
func (id *ID) setAddresses(addresses []netip.Addr, port uint16) {
	binary.BigEndian.PutUint16(id[idPortAt:], port)
	rest := id[idAddressesAt:]
	clear(rest)
	for _, a := range addresses {
		raw := a.AsSlice()
		if len(raw) < len(rest) {
			rest[0] = byte(len(raw))
			copy(rest[1:], raw)
			rest = rest[1+len(raw):]
		}
	}
}

// Label identifies an id without its secret.
func (id ID) Label() string { return hex.EncodeToString(id[idNameAt:idSecretAt]) }

// Place returns where the id's ranks meet.
func (id ID) Place() (Place, error) {
	if !bytes.HasPrefix(id[:], []byte(idMagic)) {
		return Place{}, fault.New(errcode.InvalidArgument, "the unique id does not come from NewUniqueID of this version of goccl")
	}
	return id.place(), nil
}

func (id ID) place() Place {
	p := Place{Name: "goccl/id/" + id.Label(), Secret: slices.Clone(id[idSecretAt:idPortAt])}
	for rest := id[idAddressesAt:]; len(rest) > 0 && int(rest[0]) < len(rest); rest = rest[1+rest[0]:] {
		a, ok := netip.AddrFromSlice(rest[1 : 1+rest[0]])
		if !ok {
			break
		}
		p.at = append(p.at, netip.AddrPortFrom(a, binary.BigEndian.Uint16(id[idPortAt:])))
	}
	return p
}
