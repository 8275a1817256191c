package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
)

// contact is the control path to a peer that is not a neighbour. It is made when first needed, and again if it breaks.
// Notices are numbered and kept until the peer acknowledges them, so a broken connection loses none and repeats none.
type contact struct {
	session *Session
	peer    int
	settled chan struct{} // closed once there has been a connection, or will be none
	settle1 sync.Once
	// wanted ends all dials to the peer, once it has been given up on.
	wanted context.Context
	sever  context.CancelFunc
	// listening is held while a connection is read, so that the notices of the next come after its own.
	listening sync.Mutex

	mu sync.Mutex
	// life counts the connections that have broken. Both ends pair anew for each.
	life     int
	pairing  *route.Pairing
	conn     *control.Conn
	broke    error // what ended the last connection
	err      error // why there will be no other
	setbacks int64 // since the last connection

	unacknowledged []notice // each new connection starts with these
	// These are the numbers of the last notices that this rank has sent, received and acknowledged.
	sent, received, acknowledged uint64
}

// acknowledgeEvery is how many notices a rank takes before it acknowledges them in one of their own.
const acknowledgeEvery = 32

func newContact(s *Session, peer int) *contact {
	c := &contact{session: s, peer: peer, settled: make(chan struct{}), pairing: new(route.Pairing)}
	c.wanted, c.sever = context.WithCancel(context.Background())
	return c
}

func (c *contact) connect(ctx context.Context) {
	c.mu.Lock()
	life, pairing, over := c.life, c.pairing, c.err != nil
	c.mu.Unlock()
	if !over {
		c.session.pair(ctx, c, Hello{Life: life}, pairing, c.settler(life))
	}
}

// renew needs c.mu.
func (c *contact) renew(life int, cause error) {
	if c.conn != nil {
		c.conn.Close()
	}
	c.life, c.pairing, c.conn, c.broke = life, new(route.Pairing), nil, cause
}

// redial replaces a connection, or whichever there is for nil.
func (c *contact) redial(conn *control.Conn, cause error) {
	c.mu.Lock()
	current := c.conn != nil && (conn == nil || conn == c.conn)
	if current {
		c.renew(c.life+1, cause)
	}
	c.mu.Unlock()
	if current {
		c.connect(c.session.running)
	}
}

// accept is for the peer's dial, which may be the first sign that the last connection broke.
func (c *contact) accept(life int) (*route.Pairing, settler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || life < c.life {
		return nil, nil
	}
	if life > c.life {
		c.renew(life, syscall.ECONNRESET)
	}
	return c.pairing, c.settler(life)
}

func (c *contact) settler(life int) settler {
	return func(conn *control.Conn, err error) {
		s := c.session
		if c.retries(life, err) {
			return
		}
		defer c.settle1.Do(func() { close(c.settled) })
		c.mu.Lock()
		stale := life != c.life || c.err != nil
		if !stale {
			if route.Vacant(err) && route.HungUp(c.broke) {
				err = c.broke
			}
			if c.err = err; err == nil {
				c.conn, c.setbacks = conn, 0
				for _, n := range c.unacknowledged {
					conn.Post(n)
				}
			} else {
				c.unacknowledged = nil
			}
		}
		c.mu.Unlock()
		switch {
		case err != nil && !stale:
			s.lose(c.peer, err)
			s.testify(c.peer, nil)
		case err != nil:
		case stale || !s.spawn(func() { c.redial(conn, c.listen(conn)) }):
			conn.Close()
		case life == 0:
			s.pings.send(c, nil)
		}
	}
}

func (c *contact) listen(conn *control.Conn) error {
	c.listening.Lock()
	defer c.listening.Unlock()
	return c.session.listen(c.peer, conn)
}

// isNew takes a notice's numbers, and reports false for a repeat or a mere acknowledgement.
func (c *contact) isNew(n *notice) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unacknowledged = slices.DeleteFunc(c.unacknowledged, func(sent notice) bool { return sent.Seq <= n.Ack })
	if n.Seq <= c.received {
		return false
	}
	c.received = n.Seq
	if c.conn != nil && c.received-c.acknowledged >= acknowledgeEvery {
		c.acknowledged = c.received
		c.conn.Post(notice{Ack: c.received})
	}
	return true
}

// isDialling reports whether a connection is being made.
func (c *contact) isDialling() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn == nil && c.err == nil
}

// neverConnected reports whether the first connection has yet to be made.
func (c *contact) neverConnected() bool {
	select {
	case <-c.settled:
		return false
	default:
		return true
	}
}

// retries answers a setback with a dial for the next life, if there have not been too many.
func (c *contact) retries(life int, err error) bool {
	c.mu.Lock()
	again := errors.As(err, new(setback)) && life == c.life && c.err == nil && c.setbacks < tuning.NetworkRetries.Value()
	if again {
		c.setbacks++
		c.renew(life+1, err)
	}
	c.mu.Unlock()
	if again {
		c.connect(c.session.running)
	}
	return again
}

func (c *contact) alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil
}

// dismiss ends the contact for good, once what was posted has gone out.
func (c *contact) dismiss() {
	c.mu.Lock()
	conn := c.conn
	if c.conn, c.unacknowledged = nil, nil; c.err == nil {
		c.err = errEvicted
	}
	c.mu.Unlock()
	if conn != nil && !c.session.spawn(func() { closeWhenPosted(conn) }) {
		conn.Close()
	}
}

// post sends n if there is a connection or one is being made.
func (c *contact) post(n notice) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.conn == nil && c.life == 0 && !c.pairing.Begun() {
		return
	}
	c.sent++
	n.Seq, n.Ack, c.acknowledged = c.sent, c.received, c.received
	c.unacknowledged = append(c.unacknowledged, n)
	if c.conn != nil {
		c.conn.Post(n)
	}
}

func (c *contact) posted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return len(c.unacknowledged) == 0
	}
	return c.conn.Posted()
}
