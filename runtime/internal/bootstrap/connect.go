package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// blameGrace is how long a rank that lost a peer waits for the rendezvous to
// say why. The peer has usually failed for a reason of its own.
const blameGrace = time.Second

func awaitBlame(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(blameGrace):
	}
}

// connect gathers the resources and starts the session. p is nil if all ranks are neighbours.
// A world that comes with an error must stay open until the verdict, or its peers would report its leaving as the cause.
func connect(ctx context.Context, r *Request, all *roster, t *table, listener *control.Listener, p *porter) (*World, error) {
	if len(t.Sites) != r.Size || p != nil && len(t.Addresses) != r.Size {
		return nil, fmt.Errorf("the table has %d ranks, not %d", len(t.Sites), r.Size)
	}
	var network *membership.Network
	if p != nil {
		p.Peers, network = t.Addresses, &p.Network
		dials, cancel := dialling(ctx)
		defer cancel()
		if rank, err := p.spread(dials, t); err != nil {
			return nil, unreachable(ctx, r.Rank, rank, err)
		}
	}
	m := mesh{rank: r.Rank, key: control.Key{Secret: r.Place.Secret}, segments: make([]shm.Segment, r.Size), conns: make([]*control.Conn, r.Size), doors: map[int]string{}}
	for _, n := range all.Near {
		if n.Rank != r.Rank && t.Sites[n.Rank].Neighbourhood == t.Sites[r.Rank].Neighbourhood {
			m.doors[n.Rank] = n.Door
		}
	}
	if err := m.gather(ctx, r, MostNeighbours(t.Sites), listener); err != nil {
		m.close()
		return nil, err
	}

	w := &World{
		Group: membership.Start(r.Rank, m.conns, r.pool, m.segments, network),
		Tag:   all.Tag, Began: all.Began, Network: network,
		Sites: t.Sites, HostNames: t.HostNames, Sharers: all.Sharers, Bandwidth: t.Bandwidth, NICs: t.NICs,
		Crowding:  Crowding{Cores: all.Crowded, Threads: all.Housemates > runtime.GOMAXPROCS(0)},
		Protocols: slices.DeleteFunc(tuning.Protocols(), func(p tuning.Protocol) bool { return !slices.Contains(all.Protocols, p.String()) }),
	}
	if p != nil {
		p.group, w.NIC, w.WhyNIC, w.Inquire = w.Group, p.nic, p.why, p.inquire
		close(p.started)
		dials, cancel := dialling(ctx)
		context.AfterFunc(ctx, cancel) // a dial that is given up early would turn its peer away
		if rank, err := w.Group.Reach(dials); err != nil {
			return w, unreachable(ctx, r.Rank, rank, err)
		}
	}
	return w, nil
}

// mesh connects a rank to all its neighbours: it dials those below and accepts those above.
type mesh struct {
	rank  int
	key   control.Key
	doors map[int]string // the neighbours', by rank
	block shm.Block      // all ranks' are of one size

	mu sync.Mutex
	// Both are by rank. Each segment starts the first block of its owner's pool.
	segments []shm.Segment
	conns    []*control.Conn
	waiting  int // neighbours not yet added
	end      context.CancelCauseFunc
}

func (m *mesh) gather(ctx context.Context, r *Request, mostNeighbours int, listener *control.Listener) error {
	layout, err := shm.NewLayout(mostNeighbours, r.BuffSize)
	if err != nil {
		return err
	}
	if r.shortage != nil {
		return r.shortage
	}
	if m.segments[m.rank], err = r.pool.Take(&layout); err != nil || len(m.doors) == 0 {
		return err
	}
	m.block = m.segments[m.rank].Block
	return m.build(ctx, listener)
}

// close is for a mesh that no session has taken over.
func (m *mesh) close() {
	for peer, c := range m.conns {
		if c != nil {
			c.Close()
			m.segments[peer].Release()
		}
	}
}

var errComplete = errors.New("all neighbours are connected")

func (m *mesh) build(parent context.Context, listener *control.Listener) error {
	var ctx context.Context
	ctx, m.end = context.WithCancelCause(parent)
	m.waiting = len(m.doors)
	var work sync.WaitGroup
	work.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				if !errors.Is(err, net.ErrClosed) {
					m.end(err)
				}
				return
			}
			// A stranger or a dead peer is dropped. The rendezvous reports the peer.
			work.Go(func() { _ = m.greet(ctx, conn, control.Acceptor) })
		}
	})
	for peer := range m.rank {
		door, ok := m.doors[peer]
		if !ok {
			continue
		}
		conn, err := control.Dial(ctx, door)
		if err == nil {
			err = m.greet(ctx, conn, control.Dialer)
		}
		if err != nil {
			awaitBlame(ctx)
			m.end(fmt.Errorf("connecting to rank %d: %w", peer, err))
			break
		}
	}
	<-ctx.Done()
	listener.Close()
	work.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errComplete) {
		return err
	}
	return nil
}

// greet swaps pools with the rank at the other end, and adds it to the mesh.
func (m *mesh) greet(ctx context.Context, conn *control.Conn, role control.Role) (err error) {
	stop := context.AfterFunc(ctx, conn.Close)
	defer func() {
		if err != nil {
			stop()
			conn.Close()
		}
	}()
	if err := conn.Prove(role, m.key); err != nil {
		return err
	}
	if err := conn.SendFile(hello{m.rank, m.block.ID}, m.block.File()); err != nil {
		return err
	}
	var h hello
	file, err := conn.ReceiveFile(&h)
	if err != nil {
		return err
	}
	region, err := shm.Attach(file, m.block.Size())
	if err != nil {
		m.end(fault.From(err).In("attaching the pool of rank %d", h.Rank))
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doors[h.Rank] == "" || m.conns[h.Rank] != nil || !stop() {
		region.Release()
		return fmt.Errorf("rank %d was not expected", h.Rank)
	}
	m.segments[h.Rank], m.conns[h.Rank] = shm.Segment{Block: shm.Block{Region: region, ID: h.Block}}, conn
	if m.waiting--; m.waiting == 0 {
		m.end(errComplete)
	}
	return nil
}
