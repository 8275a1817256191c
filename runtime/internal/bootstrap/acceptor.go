package bootstrap

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
)

// acceptor serves a rank's TCP port. It reads the hello of each connection, and passes the connection to whom it is for.
type acceptor struct {
	network      *route.Network
	nic, whyNIC  string
	tables       chan *table
	statusServer *statusserver.Server

	serving    chan struct{} // closed once acceptPeer is set
	acceptPeer func(*control.Conn, control.Hello)
}

// openPort returns an acceptor that is listening, and what to tell the rendezvous.
func openPort(r *Request, all *summary) (*acceptor, *portInfo, error) {
	own, err := route.Interfaces()
	if err != nil {
		return nil, nil, err
	}
	info := &portInfo{}
	var offer []netip.Addr
	if all.Via.IsValid() {
		var turn int
		var nic route.NIC
		info.Machine, turn = findMachine(r, all.SameMachine)
		offer, nic, err = r.Network.offer(own, r.Capabilities.Node, turn, all.Via)
		info.NIC, info.Speed = nic.Name, nic.Speed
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
	listener, err := r.Network.Listen(own, offer, r.Place.address.port)
	if err != nil {
		return nil, nil, err
	}
	info.At = listener.At(offer)
	key := control.Key{Secret: slices.Concat(r.Place.Secret, all.Nonce), TLS: r.Network.TLS}
	a := &acceptor{
		network: &route.Network{Rank: r.Rank, Listener: listener, Dialer: route.NewDialer(own), Key: key},
		nic:     info.NIC, whyNIC: r.Network.reason(offer[0], all.Via),
		tables: make(chan *table, 1), statusServer: r.StatusServer, serving: make(chan struct{}),
	}
	listener.Serve(a.network.KeyOf(r.Rank), a.accept, nil)
	return a, info, nil
}

// findMachine names a rank's machine by the lowest rank on it.
// turn counts the lower ranks that seem to be on its NUMA node.
func findMachine(r *Request, candidates []machinePeer) (machine, turn int) {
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

func (a *acceptor) accept(ctx context.Context, conn *control.Conn) {
	stop := context.AfterFunc(ctx, conn.Close)
	var h hello
	err := conn.Receive(&h)
	stop()
	switch {
	case err != nil:
	case h.StatusQuery:
		a.statusServer.ServeConn(ctx, conn)
		return
	case h.Table != nil:
		select {
		case a.tables <- h.Table:
		default:
		}
	default:
		select {
		case <-a.serving:
			a.acceptPeer(conn, h.Hello)
			return
		case <-ctx.Done():
		}
	}
	conn.Close()
}

// dialStatus returns how to reach a rank's status server through its port.
func (a *acceptor) dialStatus(rank int) statusserver.DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		conn, err := a.network.Dial(ctx, rank)
		if err != nil {
			return nil, err
		}
		if err := conn.Send(hello{StatusQuery: true}); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// children returns the ranks that a rank, or the rendezvous for noRank, passes the table
// to. Were the rendezvous to tell all, its work would grow as the square of the size.
func children(rank, size int) (first, end int) {
	fanout := int(tuning.TableFanout.Value())
	return min((rank+1)*fanout, size), min((rank+2)*fanout, size)
}

// forwardTable passes the table to this rank's children. It returns one that could not be reached, and why.
func (a *acceptor) forwardTable(ctx context.Context, t *table) (rank int, err error) {
	var once sync.Once
	var work sync.WaitGroup
	first, end := children(a.network.Rank, len(t.Sites))
	for child := first; child < end; child++ {
		work.Go(func() {
			conn, failure := a.network.Dial(ctx, child)
			if failure == nil {
				defer conn.Close()
				defer context.AfterFunc(ctx, conn.Close)()
				failure = conn.Send(hello{Table: t})
			}
			if failure != nil {
				once.Do(func() { rank, err = child, failure })
			}
		})
	}
	work.Wait()
	return rank, err
}
