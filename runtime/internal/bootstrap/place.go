package bootstrap

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/job"
)

// Place is where ranks meet. A rank that is alone needs none.
type Place struct {
	Name   string // of the abstract socket, by which ranks on the server's machine come
	Secret []byte
	server serverKind
	// job keeps out the ranks of another job that has the same address, if both have a name.
	job string
	// Ranks on other machines come by the address of a job, or by those of a unique id.
	address address
	at      []netip.AddrPort
	// hint is what may keep the ranks of other hosts away, or "".
	hint string
	// mayBeElsewhere says that the address is not known to lead to this machine.
	mayBeElsewhere bool
}

type serverKind int

const (
	idOwner serverKind = iota
	firstToArrive
	rankZero
)

// OneHost reports whether only the ranks of one machine can come.
func (p Place) OneHost() bool { return p.server != rankZero && len(p.at) == 0 }

// Tag names the ranks that are waiting at a place, on one machine. It does not give the place away.
func (p Place) Tag() string {
	digest := sha256.Sum256([]byte(p.Name))
	return fmt.Sprintf("init-%x", digest[:4])
}

// serverMark names a socket that the serving rank holds. It shows which rank that is, even while the rank is stopped.
func (p Place) serverMark(rank int) string { return fmt.Sprint(p.Name, "/", rank) }

// findServingRank returns the rank of this machine that serves the place, or noRank.
func (p Place) findServingRank(size int) int {
	for rank := range size {
		if control.Listening(p.serverMark(rank)) {
			return rank
		}
	}
	return noRank
}

// String says where ranks meet, without the secret.
func (p Place) String() string {
	switch {
	case p.Name == "":
		return "no place, being alone"
	case p.server == rankZero:
		return "rank 0's address " + p.address.String()
	case p.server == idOwner:
		return "the process that made the unique id"
	}
	return "a socket on this host"
}

// address is rank 0's, as the user or the launcher wrote it.
type address struct {
	host string
	port uint16
	from string
}

func (a address) String() string {
	return fmt.Sprintf("%s (from %s)", net.JoinHostPort(a.host, fmt.Sprint(a.port)), a.from)
}

// loopback returns the address to bind if a was written as a loopback one. A host's
// own name does not count: it often maps to 127.0.1.1 there, and to its real address elsewhere.
func (a address) loopback() (netip.Addr, bool) {
	if strings.EqualFold(a.host, "localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	ip, err := netip.ParseAddr(a.host)
	return ip, err == nil && ip.Unmap().IsLoopback()
}

func (a address) resolve(ctx context.Context) ([]netip.AddrPort, error) {
	return route.Resolve(ctx, net.JoinHostPort(a.host, fmt.Sprint(a.port)))
}

// isHere reports whether the address leads to this machine.
func (a address) isHere(ctx context.Context) bool {
	name, _ := os.Hostname()
	if _, loopback := a.loopback(); loopback || a.host == name {
		return true
	}
	at, _ := a.resolve(ctx)
	own, _ := route.Interfaces()
	return slices.ContainsFunc(at, func(at netip.AddrPort) bool { return route.IsOwn(own, at.Addr()) })
}

// JobPlace returns the place of a job that a launcher started.
func JobPlace(ctx context.Context, values *config.Values, j job.Job) (Place, error) {
	if j.Size == 1 {
		return Place{}, nil
	}
	secret, err := values.Secret()
	if err != nil {
		return Place{}, err
	}
	p, name := Place{Secret: secret, server: firstToArrive}, "job "+j.ID
	together, apart := j.LocalSize == j.Size && control.HostWide, j.LocalSize > 0 && j.LocalSize < j.Size
	switch {
	case !control.HostWide && (j.Address == "" || len(secret) == 0):
		return Place{}, fault.New(errcode.Unsupported, "only on Linux can processes meet without an address and a secret: give all ranks %s=HOST:PORT, with rank 0's host and a free port, and the same %s",
			param.CommID, param.Token)
	case j.Address == "" && apart:
		return Place{}, fault.New(errcode.InvalidUsage, "only %d of %d ranks are on this host, and they have nowhere to meet the others: give all ranks %s=HOST:PORT, with rank 0's host and a free port",
			j.LocalSize, j.Size, param.CommID)
	case j.Address == "" && j.ID == "":
		return Place{}, fault.New(errcode.InvalidUsage, "rank %d of %d has nowhere to meet the others: start it with `goccl run`, or give all ranks %s=HOST:PORT, with rank 0's host and a free port",
			j.Rank, j.Size, param.CommID)
	case together && j.ID != "" && (j.Name != "" || !values.IsSet(string(param.CommID))):
		// Two such jobs may have inherited one address.
	case j.Address != "":
		if name, err = p.locate(ctx, j, together, apart); err != nil {
			return Place{}, err
		}
	}
	digest := sha256.Sum256([]byte(name))
	p.Name = fmt.Sprintf("goccl/job/%d/%x", os.Geteuid(), digest[:16])
	return p, nil
}

// locate is for a job that meets at its address. It returns what names the abstract socket.
func (p *Place) locate(ctx context.Context, j job.Job, together, apart bool) (string, error) {
	host, portText, _ := net.SplitHostPort(j.Address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", fault.New(errcode.InvalidArgument, "%s gives %q, which is not a host and a port", j.AddressFrom, j.Address)
	}
	p.address, p.job = address{host, uint16(port), j.AddressFrom}, j.Name
	_, loopback := p.address.loopback()
	here := p.address.isHere(ctx)
	p.mayBeElsewhere = !here
	switch {
	case together:
	case len(p.Secret) > 0:
		p.server = rankZero
	case !here || apart && !loopback:
		return "", fault.New(errcode.InvalidUsage, "a job across hosts, as this one at %v is, needs a secret: %s", p.address, secretAdvice)
	}
	switch {
	case together:
	case len(p.Secret) == 0 && !loopback:
		p.hint = "ranks on other hosts need a secret: " + secretAdvice
	case loopback && apart:
		p.hint = fmt.Sprintf("ranks on other hosts cannot come to a loopback address, as %v is", p.address)
	case !here:
		p.hint = fmt.Sprintf("they look for rank 0 at %v, which may not be its host", p.address)
	}
	if here {
		return fmt.Sprint("port ", port), nil // however the host was written
	}
	return "address " + j.Address, nil
}

var secretAdvice = fmt.Sprintf("give all ranks the same %s, or with a shared home run: (umask 077; mkdir -p ~/.goccl; head -c 32 /dev/urandom | base64 > ~/.goccl/token)", param.Token)
