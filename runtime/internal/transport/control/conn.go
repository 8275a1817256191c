// Package control carries the messages that are not data: the handshake,
// failure notices and shared-memory descriptors. They are length-prefixed JSON
// on TCP or, between neighbours, on abstract Unix sockets, which leave nothing
// behind in any file system.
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
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxFrame = 16 << 20
	// wholeFrame is a size that Linux writes to a Unix socket whole or not at all,
	// unless its buffers have been made very small.
	wholeFrame = 32 << 10
	// sendTimeout keeps a stopped peer with a full socket from holding up a sender.
	sendTimeout = 5 * time.Second
)

// Conn is a connection between two ranks, or a rank and a rendezvous. Send, Post
// and Close are safe from any goroutine; one goroutine at a time may Receive.
type Conn struct {
	socket  socket
	unix    *net.UnixConn // socket, unless it is TCP
	stream  io.ReadWriter // socket, or TLS on carrier
	carrier *carrier
	sending sync.Mutex // held while a frame is written

	posting sync.Mutex
	backlog [][]byte // posted frames; a goroutine writes them while there are any
}

type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

func overUnix(s *net.UnixConn) *Conn { return &Conn{socket: s, unix: s, stream: s} }

// OverTCP returns a connection that has proved nothing yet.
func OverTCP(s *net.TCPConn) *Conn { return &Conn{socket: s, stream: s} }

// Local and Remote return the addresses of the two ends, which are invalid unless c is TCP.
func (c *Conn) Local() netip.Addr  { return addressOf(c.socket.LocalAddr()) }
func (c *Conn) Remote() netip.Addr { return addressOf(c.socket.RemoteAddr()) }

func addressOf(a net.Addr) netip.Addr {
	tcp, _ := a.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}

// Listener accepts connections at an abstract name.
type Listener struct{ socket *net.UnixListener }

// Listen fails with EADDRINUSE if the name is taken.
func Listen(name string) (*Listener, error) {
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@" + name, Net: "unix"})
	if err != nil {
		return nil, err
	}
	return &Listener{socket}, nil
}

// Accept returns a connection that has proved nothing yet.
func (l *Listener) Accept() (*Conn, error) {
	socket, err := l.socket.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return overUnix(socket), nil
}

// Close frees the name and interrupts Accept.
func (l *Listener) Close() { _ = l.socket.Close() }

// Dial returns a connection that has proved nothing yet. It fails with
// ECONNREFUSED if nobody listens, and waits while the listener's queue is full.
func Dial(ctx context.Context, name string) (*Conn, error) {
	var dialer net.Dialer
	for {
		socket, err := dialer.DialUnix(ctx, "unix", nil, &net.UnixAddr{Name: "@" + name, Net: "unix"})
		if err == nil {
			return overUnix(socket), nil
		}
		if !errors.Is(err, unix.EAGAIN) {
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

// Listening reports whether anybody listens at an abstract name. The listener sees a caller that hangs up.
func Listening(name string) bool {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "@" + name, Net: "unix"})
	if err == nil {
		_ = socket.Close()
	}
	return err == nil || errors.Is(err, unix.EAGAIN)
}

// Close interrupts Send and Receive. The peer can still read what was sent.
func (c *Conn) Close() { _ = c.socket.Close() }

// Send writes a message.
func (c *Conn) Send(message any) error { return c.SendFile(message, nil) }

// Post writes a message now if a Unix socket has room, and otherwise as soon as it
// can, in order. It never waits, and only the end of the connection loses a message.
func (c *Conn) Post(message any) {
	frame, err := frameOf(message)
	if err != nil {
		return
	}
	c.posting.Lock()
	defer c.posting.Unlock()
	if len(c.backlog) == 0 && c.tryWrite(frame) {
		return
	}
	if c.backlog = append(c.backlog, frame); len(c.backlog) == 1 {
		go c.flush(frame)
	}
}

// Posted reports whether all that was posted has been written.
func (c *Conn) Posted() bool {
	c.posting.Lock()
	defer c.posting.Unlock()
	return len(c.backlog) == 0
}

// tryWrite reports false if the frame would have had to wait.
func (c *Conn) tryWrite(frame []byte) bool {
	if c.unix == nil {
		return false
	}
	raw, err := c.unix.SyscallConn()
	if err != nil || len(frame) > wholeFrame || !c.sending.TryLock() {
		return false
	}
	defer c.sending.Unlock()
	var n int
	_ = raw.Control(func(fd uintptr) {
		n, err = unix.SendmsgN(int(fd), frame, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
	if err == nil && n < len(frame) {
		_ = c.socket.CloseWrite() // nothing can follow half a frame
	}
	return err != unix.EAGAIN && err != unix.EINTR //nolint:errorlint // it is a bare errno
}

func (c *Conn) flush(frame []byte) {
	for {
		// Each try lets go of the socket in time, so that SendFile gets its turn.
		if errors.Is(c.write(frame, nil), os.ErrDeadlineExceeded) && c.unix != nil {
			continue
		}
		c.posting.Lock()
		if c.backlog = c.backlog[1:]; len(c.backlog) == 0 {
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
func (c *Conn) SendFile(message any, file *os.File) error {
	frame, err := frameOf(message)
	if err != nil {
		return err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
		defer runtime.KeepAlive(file)
	}
	return c.write(frame, rights)
}

func (c *Conn) write(frame, rights []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.unix == nil {
		// A slow network is no reason to lose a message, and TLS could not resume it.
		_, err := c.stream.Write(frame)
		return err
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	n, _, err := c.unix.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		if _, err = c.socket.Write(frame[n:]); err != nil {
			_ = c.socket.CloseWrite() // nothing can follow half a frame
		}
	}
	return err
}

// Receive reads a message that comes without a file.
func (c *Conn) Receive(message any) error {
	file, err := c.ReceiveFile(message)
	if file != nil {
		_ = file.Close()
	}
	return err
}

// ReceiveFile reads a message. The caller owns the file, which is nil if none
// was sent or this process has no descriptor left for it.
func (c *Conn) ReceiveFile(message any) (*os.File, error) {
	var prefix [4]byte
	if c.unix == nil {
		return nil, c.readRest(prefix[:], 0, message)
	}
	rights := make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := c.unix.ReadMsgUnix(prefix[:], rights)
	if err != nil {
		return nil, err
	}
	file := fileOf(rights[:rightsLen])
	if err := c.readRest(prefix[:], n, message); err != nil {
		if file != nil {
			_ = file.Close()
		}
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

// fileOf keeps the first descriptor in a socket's ancillary data.
func fileOf(rights []byte) *os.File {
	messages, _ := unix.ParseSocketControlMessage(rights)
	var file *os.File
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			if file == nil {
				file = os.NewFile(uintptr(fd), "shared memory")
			} else {
				_ = unix.Close(fd)
			}
		}
	}
	return file
}
