package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/control"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// blameGrace is how long a rank that lost a peer waits for the rendezvous to
// say why. The peer has usually failed for a reason of its own.
const blameGrace = time.Second

// connect draws the agreement and then gathers the resources.
func connect(ctx context.Context, r Request, all *roster, listener *control.Listener) (*World, error) {
	if len(all.Joins) != r.Size {
		return nil, fmt.Errorf("the roster has %d ranks, not %d", len(all.Joins), r.Size)
	}
	agreement, err := agree(all.Joins, r.Rank)
	if err != nil {
		return nil, err
	}
	layout, err := shm.NewLayout(r.Size, r.BuffSize)
	if err != nil {
		return nil, err
	}
	w := &World{Agreement: agreement, Segments: make([]shm.Segment, r.Size), Conns: make([]*control.Conn, r.Size)}
	if w.Pool, err = shm.NewPool(r.BuffSize, r.BuffSizeMax); err == nil {
		w.Segments[r.Rank], err = w.Pool.Take(&layout)
	}
	if err == nil && r.Size > 1 {
		m := mesh{world: w, rank: r.Rank, secret: r.Place.Secret, block: w.Segments[r.Rank].Block}
		err = m.build(ctx, all, listener)
	}
	if err != nil {
		w.Close()
		return nil, fault.From(err).In("rank %d", r.Rank).Blaming(r.Rank)
	}
	return w, nil
}

// mesh connects a rank to all its peers: it dials those below and accepts those above.
type mesh struct {
	rank   int
	secret []byte
	block  shm.Block // all ranks' are of one size

	mu      sync.Mutex
	world   *World
	waiting int // peers not yet added
	end     context.CancelCauseFunc
}

var errComplete = errors.New("all peers are connected")

func (m *mesh) build(parent context.Context, all *roster, listener *control.Listener) error {
	var ctx context.Context
	ctx, m.end = context.WithCancelCause(parent)
	m.waiting = len(all.Joins) - 1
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
		conn, err := control.Dial(ctx, all.Joins[peer].Door)
		if err == nil {
			err = m.greet(ctx, conn, control.Dialer)
		}
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(blameGrace):
			}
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

// greet swaps pools with the rank at the other end, and adds it to the world.
func (m *mesh) greet(ctx context.Context, conn *control.Conn, role control.Role) (err error) {
	stop := context.AfterFunc(ctx, conn.Close)
	defer func() {
		if err != nil {
			stop()
			conn.Close()
		}
	}()
	if err := conn.Prove(role, m.secret); err != nil {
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
	if h.Rank < 0 || h.Rank >= len(m.world.Segments) || m.world.Segments[h.Rank].Region != nil || !stop() {
		region.Release()
		return fmt.Errorf("rank %d was not expected", h.Rank)
	}
	m.world.Segments[h.Rank], m.world.Conns[h.Rank] = shm.Segment{Block: shm.Block{Region: region, ID: h.Block}}, conn
	if m.waiting--; m.waiting == 0 {
		m.end(errComplete)
	}
	return nil
}
