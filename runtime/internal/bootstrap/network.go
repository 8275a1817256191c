package bootstrap

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/topo"
)

// Network is how a rank is to use TCP.
type Network struct {
	route.Settings
	TLS      bool
	Sockets  int
	Hardware *topo.Host
}

// Check refuses a choice of interfaces that leaves none.
func (n *Network) Check() error {
	own, err := route.Interfaces()
	if err == nil {
		_, err = n.Select(own)
	}
	return err
}

// offer returns the addresses for a rank on a NUMA node, where turn others come before it.
func (n *Network) offer(own []route.Interface, node, turn int, via netip.Addr) ([]netip.Addr, route.NIC, error) {
	chosen, err := n.Select(own)
	if err != nil {
		return nil, route.NIC{}, err
	}
	var nics []route.NIC
	for _, nic := range n.Hardware.NICsFor(node, turn) {
		nics = append(nics, route.NIC{Name: nic.Name, Speed: nic.Speed, Virtual: nic.Virtual})
	}
	offer, nic := route.Offer(chosen, nics, via)
	return offer, nic, nil
}

// porter keeps a rank's TCP door while it is in init, and then sends callers on to its session.
type porter struct {
	membership.Network
	tables   chan *table
	started  chan struct{} // closed once group is set
	group    *membership.Group
	desk     *statusserver.Server
	nic, why string // the interface that it offers first, and the reason
}

// openDoor returns a porter that is listening, and what to tell the rendezvous.
func openDoor(r *Request, all *roster) (*porter, *post, error) {
	own, err := route.Interfaces()
	if err != nil {
		return nil, nil, err
	}
	p := &post{}
	var offer []netip.Addr
	if all.Via.IsValid() {
		var turn int
		var nic route.NIC
		p.Machine, turn = findMachine(r, all.Near)
		offer, nic, err = r.Network.offer(own, r.Capabilities.Node, turn, all.Via)
		p.NIC, p.Speed = nic.Name, nic.Speed
	} else {
		offer = make([]netip.Addr, 1)
		offer[0], err = r.Network.Loopback(own)
	}
	if err == nil && len(offer) == 0 {
		err = fault.New(errcode.System, "no interface has an address that others could use")
	}
	if err != nil {
		return nil, nil, err
	}
	door, err := r.Network.Listen(own, offer, r.Place.address.port)
	if err != nil {
		return nil, nil, err
	}
	p.At = door.At(offer)
	key := control.Key{Secret: slices.Concat(r.Place.Secret, all.Nonce), TLS: r.Network.TLS}
	porter := &porter{
		Network: membership.Network{Rank: r.Rank, Door: door, Dialer: route.NewDialer(own), Key: key, Sockets: r.Network.Sockets},
		tables:  make(chan *table, 1), started: make(chan struct{}),
		desk: r.Desk, nic: p.NIC, why: r.Network.reason(offer[0], all.Via),
	}
	door.Serve(porter.KeyOf(r.Rank), porter.admit, nil)
	return porter, p, nil
}

// reason says why an address is the first that a rank offers.
func (n *Network) reason(first, via netip.Addr) string {
	switch {
	case !via.IsValid():
		return "all ranks are on one machine"
	case n.Names != "":
		return "it is the best that " + n.NamesFrom + "=" + n.Names + " leaves"
	case first == via.WithZone(""):
		return "the rendezvous went through it, and no physical NIC is better"
	}
	return "it is the best by kind, speed and nearness to the rank"
}

// inquire returns how to ask a rank through its door.
func (p *porter) inquire(rank int) statusserver.DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		conn, err := p.Dial(ctx, rank)
		if err != nil {
			return nil, err
		}
		if err := conn.Send(knock{Inquiry: true}); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// findMachine names a rank's machine by the lowest rank on it.
// turn counts the lower ranks that seem to be on its NUMA node.
func findMachine(r *Request, candidates []near) (machine, turn int) {
	machine = r.Rank
	for _, c := range candidates {
		if c.Rank < machine && c.isHere() {
			machine = c.Rank
		}
		if machine <= c.Rank && c.Rank < r.Rank && c.Node == r.Capabilities.Node {
			turn++
		}
	}
	return machine, turn
}

func (p *porter) admit(ctx context.Context, conn *control.Conn) {
	stop := context.AfterFunc(ctx, conn.Close)
	var k knock
	err := conn.Receive(&k)
	if stop(); err == nil && k.Inquiry {
		p.desk.ServeConn(ctx, conn)
		return
	}
	if err == nil && k.Table == nil {
		select {
		case <-p.started:
			p.group.Accept(conn, k.Hello)
			return
		case <-ctx.Done():
		}
	}
	if err == nil && k.Table != nil {
		select {
		case p.tables <- k.Table:
		default:
		}
	}
	conn.Close()
}

// heirs returns the ranks that a rank, or the rendezvous for noRank, hands the
// table to. Were the rendezvous to tell all, its work would grow as the square of the size.
func heirs(rank, size int) (first, end int) {
	fanout := int(tuning.TableFanout.Value())
	return min((rank+1)*fanout, size), min((rank+2)*fanout, size)
}

// spread hands the table on, and returns a rank that could not be reached, and why.
func (p *porter) spread(ctx context.Context, t *table) (rank int, err error) {
	var once sync.Once
	var work sync.WaitGroup
	for heir, end := heirs(p.Rank, len(t.Sites)); heir < end; heir++ {
		to := heir
		work.Go(func() {
			conn, failure := p.Dial(ctx, to)
			if failure == nil {
				defer conn.Close()
				defer context.AfterFunc(ctx, conn.Close)()
				failure = conn.Send(knock{Table: t})
			}
			if failure != nil {
				once.Do(func() { rank, err = to, failure })
			}
		})
	}
	work.Wait()
	return rank, err
}

// dialling bounds init's dials, so that a failed one can say what it tried before init as a whole runs out.
func dialling(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := min(3*time.Duration(tuning.DialTime.Value()), stopwatch.Left(ctx, time.Hour)*2/3)
	return stopwatch.WithTimeout(ctx, limit, nil)
}

// unreachable words a failed dial. A peer that has gone has usually failed for a
// reason of its own, which the rendezvous is given a moment to tell.
func unreachable(ctx context.Context, from, to int, cause error) error {
	if route.Vacant(cause) {
		awaitBlame(ctx)
	}
	if route.Mute(cause) {
		return fault.New(errcode.Remote, "rank %d cannot reach rank %d: %v; it may be stopped", from, to, cause).Blaming(to)
	}
	return membership.Unreachable(from, to, cause)
}
