package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Place is where ranks meet. A rank that is alone needs none.
type Place struct {
	Name   string // of an abstract socket
	Secret []byte
	// FirstComerServes is false if somebody else is serving already.
	FirstComerServes bool
}

// JobPlace returns the place of a job that a launcher started.
func JobPlace(ctx context.Context, values *config.Values, job config.Job) (Place, error) {
	if job.Size == 1 {
		return Place{}, nil
	}
	if job.LocalSize > 0 && job.LocalSize < job.Size {
		return Place{}, fault.New(errcode.Unsupported, "%s put only %d of %d ranks on this host, and goccl needs all on one", job.Launcher, job.LocalSize, job.Size)
	}
	name := "job " + job.ID
	if address := config.Get(values, param.CommID); address != "" {
		port, err := localPort(ctx, address)
		if err != nil {
			return Place{}, fault.From(err).In("%s=%s", param.CommID, address)
		}
		name = fmt.Sprint("port ", port)
	} else if job.ID == "" {
		return Place{}, fault.New(errcode.InvalidUsage, "rank %d of %d has nowhere to meet the others: start it with `goccl run`, or give all ranks one %s or %s",
			job.Rank, job.Size, param.JobID, param.CommID)
	}
	secret, err := values.Secret()
	if err != nil {
		return Place{}, err
	}
	digest := sha256.Sum256([]byte(name))
	return Place{Name: fmt.Sprintf("goccl/job/%d/%x", os.Geteuid(), digest[:16]), Secret: secret, FirstComerServes: true}, nil
}

// localPort returns the port of an address of this host.
func localPort(ctx context.Context, address string) (uint64, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return 0, fault.New(errcode.InvalidArgument, "want host:port, as in 127.0.0.1:29501")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return 0, fault.New(errcode.InvalidArgument, "the port must be between 1 and 65535")
	}
	if name, _ := os.Hostname(); host == name || host == "" {
		return port, nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return 0, fault.New(errcode.InvalidArgument, "%w", err)
	}
	if !slices.ContainsFunc(addresses, isLocal) {
		return 0, fault.New(errcode.Unsupported, "%s is another host, and goccl needs all ranks on one", host)
	}
	return port, nil
}

func isLocal(a netip.Addr) bool {
	ip := net.IP(a.AsSlice())
	own, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(own, func(o net.Addr) bool {
		network, ok := o.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// ID is a unique id: the magic with the format's version, a random name, the
// secret, and zeros.
type ID [128]byte

const (
	idMagic    = "goccl-i\x01"
	idNameAt   = len(idMagic)
	idSecretAt = idNameAt + 16
	idEnd      = idSecretAt + 32
)

// ServeID makes an id and starts its rendezvous.
func ServeID(expiry time.Duration) (ID, *Server, error) {
	var id ID
	copy(id[:], idMagic)
	rand.Read(id[idNameAt:idEnd])
	s, err := Serve(id.place(), noRank, expiry)
	return id, s, err
}

// Label identifies an id without its secret.
func (id ID) Label() string { return fmt.Sprintf("%x", id[idNameAt:idSecretAt]) }

// Place returns where the id's ranks meet.
func (id ID) Place() (Place, error) {
	if !bytes.HasPrefix(id[:], []byte(idMagic)) {
		return Place{}, fault.New(errcode.InvalidArgument, "the unique id does not come from NewUniqueID of this version of goccl")
	}
	return id.place(), nil
}

func (id ID) place() Place {
	return Place{Name: "goccl/id/" + id.Label(), Secret: id[idSecretAt:idEnd]}
}
