package transporttest

import (
	"io"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Options say how in-memory links behave.
type Options struct {
	// Capacity is the most bytes in a message.
	Capacity int
	// Depth is how many messages a queue holds.
	Depth int
	// Connections makes the links behave like sockets: they hold each message back until
	// Progress or Flush, and they receive in place, half a message at a time.
	Connections bool
}

// Fabric joins the ranks of one process, on one channel.
type Fabric struct {
	options Options
	mu      sync.Mutex // It guards all links.
	ranks   map[int]*Links
}

// NewFabric returns a fabric with no message in it.
func NewFabric(options Options) *Fabric { return &Fabric{options: options, ranks: map[int]*Links{}} }

// Links returns a rank's links, which reach every other rank. It is safe from any goroutine.
func (f *Fabric) Links(rank int) *Links {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.links(rank)
}

func (f *Fabric) links(rank int) *Links {
	if f.ranks[rank] == nil {
		f.ranks[rank] = &Links{fabric: f, rank: rank, links: map[int]*link{}, woken: make(chan struct{}, 1)}
	}
	return f.ranks[rank]
}

// Links implements transport.Links in memory.
type Links struct {
	fabric *Fabric
	rank   int
	links  map[int]*link // By peer.
	woken  chan struct{}

	moved, waiting, closed bool
}

func (ls *Links) to(peer int) *link {
	if ls.links[peer] == nil {
		ls.links[peer] = &link{links: ls, peer: peer}
	}
	return ls.links[peer]
}

// lock locks the fabric, and returns what unlocks it.
func (ls *Links) lock() (unlock func()) {
	ls.fabric.mu.Lock()
	return ls.fabric.mu.Unlock
}

// To implements transport.Links.
func (ls *Links) To(rank int) transport.Link {
	defer ls.lock()()
	switch {
	case rank == ls.rank:
		return nil
	case ls.fabric.options.Connections:
		return connection{ls.to(rank)}
	}
	return ls.to(rank)
}

// Progress implements transport.Links.
func (ls *Links) Progress() (moved bool, err error) {
	defer ls.lock()()
	for _, l := range ls.links {
		l.deliver()
	}
	moved, ls.moved = ls.moved, false
	return moved, nil
}

// Unsent implements transport.Links.
func (ls *Links) Unsent() int {
	defer ls.lock()()
	for peer, l := range ls.links {
		if len(l.heldBack) > 0 {
			return peer
		}
	}
	return -1
}

// Waiting implements transport.Links.
func (ls *Links) Waiting() bool { return ls.waiting }

// Arm implements transport.Links. A wake-up is remembered, so none can be missed.
func (*Links) Arm() (pollAgain bool) { return false }

// Sleep implements transport.Links.
func (ls *Links) Sleep(limit time.Duration) error {
	ls.waiting = false
	select {
	case <-ls.woken:
	case <-time.After(limit):
	}
	return nil
}

// Wake implements transport.Links.
func (ls *Links) Wake() {
	select {
	case ls.woken <- struct{}{}:
	default:
	}
}

// Close is the end of the rank. What it has held back is lost, and its peers' connections end after what was delivered.
func (ls *Links) Close() {
	defer ls.lock()()
	ls.closed = true
	for _, other := range ls.fabric.ranks {
		other.Wake()
	}
}

type message struct {
	signature plan.Signature
	data      []byte
}

// link implements transport.Link.
type link struct {
	links    *Links
	peer     int
	reserved []byte
	heldBack []message // Sent, and not yet delivered.
	incoming []message
	// partial is how much of the first incoming message Receive has copied.
	partial int
	broken  bool
}

// opposite returns the peer's end of the link.
func (l *link) opposite() *link { return l.links.fabric.links(l.peer).to(l.links.rank) }

func (l *link) deliver() {
	if len(l.heldBack) == 0 {
		return
	}
	to := l.opposite()
	to.incoming = append(to.incoming, l.heldBack...)
	l.heldBack = nil
	l.links.moved = l.links.fabric.options.Connections
	to.links.Wake()
}

func (l *link) Capacity(transport.Mode) int { return l.links.fabric.options.Capacity }

func (l *link) Send(sig *plan.Signature, m transport.Mode, src unsafe.Pointer, bytes int) (bool, error) {
	dst, err := l.Reserve(m)
	if dst == nil {
		return false, err
	}
	memops.Move(dst, src, bytes)
	l.Commit(sig, m, bytes)
	return true, nil
}

func (l *link) Reserve(m transport.Mode) (unsafe.Pointer, error) {
	defer l.links.lock()()
	if len(l.heldBack)+len(l.opposite().incoming) >= l.links.fabric.options.Depth {
		return nil, l.notReady()
	}
	l.reserved = make([]byte, l.Capacity(m))
	return pointer(l.reserved), nil
}

// notReady returns the error of a connection whose peer has closed, or else notes that the rank is waiting.
func (l *link) notReady() error {
	if l.links.fabric.options.Connections && (l.opposite().links.closed || l.opposite().broken || l.broken) {
		return &transport.Lost{Peer: l.peer, Cause: io.EOF}
	}
	l.links.waiting = true
	return nil
}

func (l *link) Commit(sig *plan.Signature, _ transport.Mode, bytes int) {
	defer l.links.lock()()
	l.heldBack = append(l.heldBack, message{*sig, l.reserved[:bytes]})
	if !l.links.fabric.options.Connections {
		l.deliver()
	}
}

func (l *link) Next() (*plan.Signature, error) {
	defer l.links.lock()()
	if len(l.incoming) == 0 {
		return nil, l.notReady()
	}
	next := l.incoming[0].signature
	return &next, nil
}

func (l *link) IsFull() bool {
	defer l.links.lock()()
	return !l.links.fabric.options.Connections && len(l.incoming) >= l.links.fabric.options.Depth
}

func (l *link) Peek(sig *plan.Signature, _ transport.Mode, bytes int) (unsafe.Pointer, error) {
	next, err := l.Next()
	if next == nil {
		return nil, err
	}
	if *next != *sig {
		return nil, &transport.Mismatch{Peer: l.peer, Got: *next, Want: *sig}
	}
	defer l.links.lock()()
	if len(l.incoming[0].data) != bytes {
		return nil, &transport.Lost{Peer: l.peer, Cause: io.ErrUnexpectedEOF}
	}
	return pointer(l.incoming[0].data), nil
}

func (l *link) Release(transport.Mode) {
	defer l.links.lock()()
	// A reader that came too late would find other data, as in a real queue.
	clear(l.incoming[0].data)
	l.incoming = slices.Delete(l.incoming, 0, 1)
	l.opposite().links.Wake()
}

// connection adds transport.Connection and transport.InPlaceReceiver to a link.
type connection struct{ *link }

func (connection) Connect() {}

func (c connection) Break() {
	defer c.links.lock()()
	c.broken = true
	c.opposite().links.Wake()
}

func (c connection) Flush() (flushed bool, err error) {
	defer c.links.lock()()
	c.deliver()
	return true, nil
}

func (c connection) Receive(sig *plan.Signature, dst unsafe.Pointer, bytes int) (received bool, err error) {
	data, err := c.Peek(sig, transport.Mode{}, bytes)
	if data == nil {
		return false, err
	}
	end := bytes
	if c.partial == 0 && bytes > 1 {
		end = bytes / 2
	}
	copy(unsafe.Slice((*byte)(dst), bytes)[c.partial:], unsafe.Slice((*byte)(data), end)[c.partial:])
	if end < bytes {
		c.partial, c.links.moved = end, true
		return false, nil
	}
	c.partial = 0
	c.Release(transport.Mode{})
	return true, nil
}
