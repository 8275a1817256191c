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

// ServeID makes an id and starts its rendezvous. Without a network, only this machine's ranks can come.
// If expiry is not 0, the rendezvous ends when it has had no rank to serve for that long.
func ServeID(ctx context.Context, network *Network, expiry time.Duration) (ID, *Server, error) {
	var id ID
	copy(id[:], idMagic)
	rand.Read(id[idNameAt:idPortAt])
	place := id.place()
	listener, err := control.Listen(place.Name)
	if err != nil {
		return ID{}, nil, err
	}
	s := startServer(place, listener, noRank)
	if network != nil {
		id, err = s.expose(ctx, network, id)
	}
	if expiry > 0 {
		go s.expire(expiry)
	}
	return id, s, err
}

// expose opens a port for the ranks that an id's name does not reach, if there can be any, and returns
// the id with its addresses. If that fails it ends the rendezvous, since those ranks will never come.
func (s *Server) expose(ctx context.Context, n *Network, id ID) (ID, error) {
	own, _ := route.Interfaces()
	if len(own) == 0 {
		return id, nil // This is a sandbox, whose ranks can still meet.
	}
	chosen, err := n.Select(own)
	if err != nil {
		s.Close()
		return ID{}, err
	}
	nics := n.Hardware.NICsFor(-1, 0)
	offer, _ := chooseOffer(chosen, nics, netip.Addr{})
	if len(offer) == 0 || offer[0].IsLoopback() && control.HostWide {
		return id, nil
	}
	if len(offer) > idLeastAddresses {
		offer = likeliestFirst(ctx, chosen, nics, offer)
	}
	port, err := n.Listen(own, offer, 0)
	if err != nil {
		s.Close()
		return ID{}, err
	}
	s.servePort(port, n.TLS)
	id.setAddresses(offer, port.Port)
	return id, nil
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
