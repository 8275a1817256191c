package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// LocalPeers is what a rank needs in order to connect to its local peers.
type LocalPeers struct {
	Rank, Size int
	Key        Key
	Listener   *Listener      // this rank's
	Names      map[int]string // of the peers' listeners, by world rank
}

var errAllConnected = errors.New("all local peers are connected")

// localConnector is the state of one LocalPeers.Connect.
type localConnector struct {
	LocalPeers
	end context.CancelCauseFunc

	mu      sync.Mutex
	conns   []*Conn
	missing int
}

// Connect dials the lower ranks and accepts the higher ones. It returns the connections by world rank, and closes the listener.
// NotListening holds for the error if a peer is gone.
func (l LocalPeers) Connect(ctx context.Context) ([]*Conn, error) {
	c := &localConnector{LocalPeers: l, conns: make([]*Conn, l.Size), missing: len(l.Names)}
	if c.missing == 0 {
		return c.conns, nil
	}
	ctx, c.end = context.WithCancelCause(ctx)
	var work sync.WaitGroup
	work.Go(func() { c.acceptAll(ctx, &work) })
	c.dialAll(ctx)
	<-ctx.Done()
	l.Listener.Close()
	work.Wait()

	err := context.Cause(ctx)
	if errors.Is(err, errAllConnected) {
		return c.conns, nil
	}
	for _, conn := range c.conns {
		if conn != nil {
			conn.Close()
		}
	}
	return nil, err
}

func (c *localConnector) acceptAll(ctx context.Context, work *sync.WaitGroup) {
	for {
		conn, err := c.Listener.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				c.end(err)
			}
			return
		}
		// A connection from another program or a dead peer is dropped. The rendezvous reports the peer.
		work.Go(func() { _ = c.add(ctx, conn, Acceptor) })
	}
}

func (c *localConnector) dialAll(ctx context.Context) {
	for peer := range c.Rank {
		name, local := c.Names[peer]
		if !local {
			continue
		}
		conn, err := Dial(ctx, name)
		if err == nil {
			err = c.add(ctx, conn, Dialer)
		}
		if err != nil {
			c.end(fmt.Errorf("connecting to rank %d: %w", peer, err))
			return
		}
	}
}

// add authenticates a connection, exchanges ranks with its other end, and keeps it.
func (c *localConnector) add(ctx context.Context, conn *Conn, role Role) error {
	if err := conn.Prove(ctx, role, c.Key); err != nil {
		return err
	}
	var peer int
	if err := Exchange(ctx, conn, c.Rank, &peer); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Names[peer] == "" || c.conns[peer] != nil {
		conn.Close()
		return fmt.Errorf("rank %d was not expected", peer)
	}
	c.conns[peer] = conn
	c.missing--
	if c.missing == 0 {
		c.end(errAllConnected)
	}
	return nil
}
