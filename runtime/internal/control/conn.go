// Package control carries the messages that are not data: the handshake, heartbeats, failure
// notices and shared-memory descriptors. They never wait behind data, which has connections of its own.
//
// A Conn is one connection. Its messages are length-prefixed JSON, on TCP or, between local peers, on an
// abstract Unix socket, which leaves nothing behind in any file system. Systems without those have only the names
// of one process, and pipes in its memory. Each end proves a Key before the first message.
//
// A Mesh is one rank's connections to all the others. It makes them when they are needed, replaces those that
// break without losing a message, and gives each of its users a Topic. Package route finds the way to a remote peer.
package control

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
)

const maxFrame = 16 << 20

// Conn is a connection between two ranks, or a rank and a rendezvous. Send, Post
// and Close are safe from any goroutine; one goroutine at a time may Receive.
type Conn struct {
	socket io.ReadWriteCloser
	// One of these two is the socket, and the other is nil.
	local *localSocket
	tcp   *net.TCPConn

	stream    io.ReadWriter // socket, or TLS on tlsSocket
	tlsSocket *tlsSocket
	sending   sync.Mutex // held while a frame is written

	posting sync.Mutex
	backlog [][]byte // posted frames; a goroutine writes them while there are any
}

func overLocal(s *localSocket) *Conn { return &Conn{socket: s, local: s, stream: s} }

// OverTCP returns a connection that has proved nothing yet.
func OverTCP(s *net.TCPConn) *Conn {
	_ = s.SetKeepAliveConfig(keepAlive) // The connection works without it.
	return &Conn{socket: s, tcp: s, stream: s}
}

// keepAlive probes an idle connection so that a stall shows in the kernel's counters. The count is the
// most that Linux takes, because the timeouts are to decide when a peer is lost, and not the kernel.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: tuning.KeepAlivePeriod.Duration(), Interval: tuning.KeepAlivePeriod.Duration(), Count: 127}

// Addresses returns those of this end and of the other, which are invalid unless c is TCP.
func (c *Conn) Addresses() (local, remote netip.Addr) {
	if c.tcp == nil {
		return local, remote
	}
	return addressOf(c.tcp.LocalAddr()), addressOf(c.tcp.RemoteAddr())
}

func addressOf(a net.Addr) netip.Addr {
	tcp, _ := a.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}

// Guard runs f, which uses conn, and interrupts it if ctx ends. The error is then net.ErrClosed. After any error, conn is closed.
func Guard(ctx context.Context, conn MessageConn, f func() error) error {
	stop := context.AfterFunc(ctx, conn.Close)
	err := f()
	if !stop() {
		err = net.ErrClosed
	}
	if err != nil {
		conn.Close()
	}
	return err
}

// Exchange sends a request and reads the reply, under Guard.
func Exchange(ctx context.Context, conn MessageConn, request, reply any) error {
	return Guard(ctx, conn, func() error {
		if err := conn.SendFile(request, nil); err != nil {
			return err
		}
		file, err := conn.ReceiveFile(reply)
		discard(file)
		return err
	})
}

// discard closes a file, which may be nil.
func discard(file File) {
	if file != nil {
		_ = file.Close()
	}
}

// Close interrupts Send and Receive. The peer can still read what was sent.
func (c *Conn) Close() { _ = c.socket.Close() }

// Send writes a message.
func (c *Conn) Send(message any) error { return c.SendFile(message, nil) }

// Post writes a message now if a local socket has room, and otherwise as soon as it
// can, in order. It never waits, and only the end of the connection loses a message.
func (c *Conn) Post(message any) {
	frame, err := frameOf(message)
	if err != nil {
		return
	}
	c.posting.Lock()
	defer c.posting.Unlock()
	if len(c.backlog) == 0 && c.local != nil && c.tryWrite(frame) {
		return
	}
	c.backlog = append(c.backlog, frame)
	if len(c.backlog) == 1 {
		go c.flush(frame)
	}
}

// Posted reports whether all that was posted has been written.
func (c *Conn) Posted() bool {
	c.posting.Lock()
	defer c.posting.Unlock()
	return len(c.backlog) == 0
}

func (c *Conn) flush(frame []byte) {
	for {
		// Each try lets go of the socket in time, so that SendFile gets its turn.
		if errors.Is(c.write(frame, nil), os.ErrDeadlineExceeded) && c.local != nil {
			continue
		}
		c.posting.Lock()
		c.backlog = c.backlog[1:]
		if len(c.backlog) == 0 {
			c.posting.Unlock()
			return
		}
		frame = c.backlog[0]
		c.posting.Unlock()
	}
}

func frameOf(message any) ([]byte, error) {
	body, err := json.Marshal(message)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...), err
}

// SendFile writes a message and gives the peer a duplicate of file, if not nil.
func (c *Conn) SendFile(message any, file File) error {
	frame, err := frameOf(message)
	if err != nil {
		return err
	}
	return c.write(frame, file)
}

func (c *Conn) write(frame []byte, file File) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.local == nil {
		// A slow network is no reason to lose a message, and TLS could not resume it.
		_, err := c.stream.Write(frame)
		return err
	}
	return c.writeLocal(frame, file)
}

// Receive reads a message that comes without a file.
func (c *Conn) Receive(message any) error {
	file, err := c.ReceiveFile(message)
	discard(file)
	return err
}

// ReceiveFile reads a message. The caller owns the file, which is nil if none
// was sent or this process has no descriptor left for it.
func (c *Conn) ReceiveFile(message any) (File, error) {
	var prefix [4]byte
	if c.local == nil {
		return nil, c.readRest(prefix[:], 0, message)
	}
	n, file, err := c.readLocal(prefix[:])
	if err != nil {
		return nil, err
	}
	if err := c.readRest(prefix[:], n, message); err != nil {
		discard(file)
		return nil, err
	}
	return file, nil
}

func (c *Conn) readRest(prefix []byte, have int, message any) error {
	if _, err := io.ReadFull(c.stream, prefix[have:]); err != nil {
		return err
	}
	size := binary.LittleEndian.Uint32(prefix)
	if size > maxFrame {
		return fmt.Errorf("a control message of %d bytes is over the limit of %d", size, maxFrame)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.stream, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}
