package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

const (
	// acknowledgeEvery is how many messages a rank takes before it acknowledges them in a message of its own.
	acknowledgeEvery = 32
	// FlushTime is how long a rank waits for its last messages to be written. Only a peer that is stopped needs longer.
	FlushTime = 100 * time.Millisecond
)

var errDisconnected = errors.New("this rank has ended the connection")

// remotePeer is the control connection to a remote peer. It is made when first needed, and again if it breaks.
// Messages are numbered and kept until the peer acknowledges them, so a broken connection loses none and repeats none.
type remotePeer struct {
	mesh *Mesh
	rank int

	// settled ends once there has been a connection, or will be none.
	settled     context.Context
	markSettled context.CancelFunc
	// dials ends when the peer is given up or the mesh closes, and with it all dials to the peer.
	dials    context.Context
	endDials context.CancelCauseFunc
	// reading is held while a connection is read, so that the messages of the next come after its own.
	reading sync.Mutex

	mu sync.Mutex
	// generation counts the connections that have broken. Both ends pair anew for each.
	generation int
	pairing    *Pairing
	conn       MessageConn // nil between connections
	broke      error       // what ended the last connection
	err        error       // why there will be no other
	retries    int64       // since the last connection

	unacknowledged []envelope // Each new connection starts with these.
	// These are the numbers of the last messages that this rank has sent, received and acknowledged.
	sent, received, acknowledged uint64
}

func newRemotePeer(m *Mesh, rank int) *remotePeer {
	r := &remotePeer{mesh: m, rank: rank, pairing: new(Pairing)}
	r.settled, r.markSettled = context.WithCancel(context.Background())
	r.dials, r.endDials = context.WithCancelCause(m.running)
	return r
}

// connect dials in the background, unless either end has done so for this generation.
func (r *remotePeer) connect() {
	r.mu.Lock()
	generation, pairing, over := r.generation, r.pairing, r.err != nil
	r.mu.Unlock()
	if !over {
		r.mesh.pair(context.Background(), r.rank, Hello{Generation: generation}, pairing, r.settleFor(generation))
	}
}

// await follows connect, and returns why there is no connection, if so.
func (r *remotePeer) await(ctx context.Context) error {
	select {
	case <-r.settled.Done():
	case <-ctx.Done():
	}
	if r.settled.Err() != nil {
		return r.failure()
	}
	r.endDials(context.Cause(ctx))
	<-r.settled.Done() // The dial's own error says what it has tried.
	return cmp.Or(r.failure(), context.Cause(ctx))
}

// advance drops the present connection, and moves to a later generation. It needs r.mu.
func (r *remotePeer) advance(generation int, cause error) {
	if r.conn != nil {
		r.conn.Close()
	}
	r.generation = generation
	r.pairing = new(Pairing)
	r.conn = nil
	r.broke = cause
}

// reconnect replaces conn if it is still the present connection. A nil conn stands for whichever is.
func (r *remotePeer) reconnect(conn MessageConn, cause error) {
	r.mu.Lock()
	present := r.conn != nil && (conn == nil || conn == r.conn)
	if present {
		r.advance(r.generation+1, cause)
	}
	r.mu.Unlock()
	if present {
		r.connect()
	}
}

// accept is for the peer's dial, which may be the first sign that the last connection broke.
// It returns nil for a dial that comes too late.
func (r *remotePeer) accept(generation int) (*Pairing, Settle) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil || generation < r.generation {
		return nil, nil
	}
	if generation > r.generation {
		r.advance(generation, syscall.ECONNRESET)
	}
	return r.pairing, r.settleFor(generation)
}

// settleFor returns what takes the outcome of a generation's pairing.
func (r *remotePeer) settleFor(generation int) Settle {
	return func(conn *Conn, err error) {
		if err != nil {
			r.failed(generation, err)
			return
		}
		r.connected(generation, r.mesh.wrap(r.rank, conn))
		r.markSettled()
	}
}

func (r *remotePeer) connected(generation int, conn MessageConn) {
	r.mu.Lock()
	current := generation == r.generation && r.err == nil
	if current {
		r.conn, r.retries = conn, 0
		for _, e := range r.unacknowledged {
			conn.Post(e)
		}
	}
	r.mu.Unlock()
	if !current || !r.mesh.Go(func() { r.reconnect(conn, r.read(conn)) }) {
		conn.Close()
		return
	}
	if generation == 0 {
		r.mesh.monitor.Connected(r.rank)
	}
}

// failed answers a broken handshake with a dial for the next generation, unless there have been too many.
// Any other failure of the present generation is final.
func (r *remotePeer) failed(generation int, err error) {
	r.mu.Lock()
	switch {
	case generation != r.generation || r.err != nil:
		r.mu.Unlock()
	case errors.As(err, new(brokenHandshake)) && r.retries < tuning.NetworkRetries.Value():
		r.retries++
		r.advance(generation+1, err)
		r.mu.Unlock()
		r.connect()
		return
	default:
		if NotListening(err) && HungUp(r.broke) {
			err = r.broke // The peer has exited, which the end of its connection says best.
		}
		r.err, r.unacknowledged = err, nil
		r.mu.Unlock()
		r.mesh.monitor.Disconnected(r.rank, err, nil)
	}
	r.markSettled()
}

func (r *remotePeer) read(conn MessageConn) error {
	r.reading.Lock()
	defer r.reading.Unlock()
	return r.mesh.read(r.rank, conn)
}

// acknowledge takes a message's numbers. It reports false for a repeat or a mere acknowledgement.
func (r *remotePeer) acknowledge(e *envelope) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unacknowledged = slices.DeleteFunc(r.unacknowledged, func(sent envelope) bool { return sent.Seq <= e.Ack })
	if e.Seq <= r.received {
		return false
	}
	r.received = e.Seq
	if r.conn != nil && r.received-r.acknowledged >= acknowledgeEvery {
		r.acknowledged = r.received
		r.conn.Post(envelope{Ack: r.received})
	}
	return true
}

// post sends a message if there is a connection or one is being made.
func (r *remotePeer) post(e envelope) {
	r.mu.Lock()
	defer r.mu.Unlock()
	neverDialled := r.conn == nil && r.generation == 0 && !r.pairing.begun()
	if r.err != nil || neverDialled {
		return
	}
	r.sent++
	r.acknowledged = r.received
	e.Seq, e.Ack = r.sent, r.received
	r.unacknowledged = append(r.unacknowledged, e)
	if r.conn != nil {
		r.conn.Post(e)
	}
}

func (r *remotePeer) posted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == nil {
		return len(r.unacknowledged) == 0
	}
	return r.conn.Posted()
}

func (r *remotePeer) disconnect() {
	r.mu.Lock()
	conn := r.conn
	r.conn, r.unacknowledged = nil, nil
	r.err = cmp.Or(r.err, errDisconnected)
	r.mu.Unlock()
	if conn == nil {
		return
	}
	closeWhenPosted := func() {
		stopwatch.Poll(FlushTime, conn.Posted)
		conn.Close()
	}
	if !r.mesh.Go(closeWhenPosted) {
		conn.Close()
	}
}

// failure returns why there will be no further connection, or nil.
func (r *remotePeer) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *remotePeer) isDialling() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.conn == nil && r.err == nil
}
