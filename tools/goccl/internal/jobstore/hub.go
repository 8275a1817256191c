package jobstore

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/tcpstore"
)

// maxHandshakes caps the connections that have yet to prove the secret, so that other programs cannot use up the
// launcher's descriptors. A part whose connection is turned away dials again.
const maxHandshakes = 128

// statusLost is the exit status that is recorded for the ranks of a launcher that has gone without giving theirs.
const statusLost = 1

// hub is the backend of part 0. It holds the data, and serves its own ranks and the other parts' tunnels.
type hub struct {
	config     Config
	server     *tcpstore.Server
	handshakes chan struct{} // holds a token for each handshake in progress
	changed    chan struct{} // signals that a tunnel has opened or closed

	mu       sync.Mutex
	listener *net.TCPListener // nil until a rank of this part has connected
	deadline time.Time        // when a part that has not come is no longer expected
	closed   bool
	parts    map[int]int // the open tunnels of each part that has ever had one
	tunnels  int         // how many are open in all
}

func newHub(config Config, server *tcpstore.Server) *hub {
	return &hub{
		config:     config,
		server:     server,
		handshakes: make(chan struct{}, maxHandshakes),
		changed:    make(chan struct{}, 1),
		parts:      map[int]int{},
	}
}

func (h *hub) serve(client *net.TCPConn) {
	if err := h.listen(); err != nil {
		h.config.Report(fmt.Errorf("the other hosts cannot connect: %w; choose a rendezvous port whose next port is free too", err))
	}
	h.answer(client)
}

func (h *hub) answer(client net.Conn) {
	if err := h.server.Serve(client); errors.Is(err, tcpstore.ErrBadRequest) {
		h.config.Report(fmt.Errorf("closed a connection: %w", err))
	}
}

// listen opens the tunnels' port, unless it is open or not needed.
func (h *hub) listen() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.config.Parts <= 1 || h.listener != nil || h.closed {
		return nil
	}
	address, err := listenAddress(h.config.Address)
	if err != nil {
		return err
	}
	if len(h.config.Secret) == 0 && !address.IP.IsLoopback() {
		return errors.New("the job has no secret")
	}
	acceptor, err := newTunnelAcceptor(h.config)
	if err != nil {
		return err
	}
	h.listener, err = net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	h.deadline = time.Now().Add(h.config.Timeout)
	go accept(h.listener, func(conn *net.TCPConn) { h.serveTunnel(acceptor, conn) })
	return nil
}

// listenAddress returns all interfaces unless the host is written as loopback, as for the rendezvous. A host's own
// name does not count, because it often maps to 127.0.1.1 there.
func listenAddress(address string) (*net.TCPAddr, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if ip, _ := netip.ParseAddr(host); !ip.Unmap().IsLoopback() {
		host = ""
	}
	return net.ResolveTCPAddr("tcp", net.JoinHostPort(host, port))
}

func (h *hub) serveTunnel(acceptor *tunnelAcceptor, conn *net.TCPConn) {
	select {
	case h.handshakes <- struct{}{}:
	default:
		return
	}
	tunnel, part, err := acceptor.accept(conn)
	<-h.handshakes
	if err != nil {
		return // the dialer reports it
	}
	// The tunnel is counted before the dialer goes on, or else its next one could open and close first.
	h.countTunnel(part, 1)
	defer h.countTunnel(part, -1)
	if acceptor.confirm(tunnel) == nil {
		h.answer(tunnel)
	}
}

func (h *hub) countTunnel(part, change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.parts[part] += change
	h.tunnels += change
	// A part keeps one tunnel open for as long as its launcher runs.
	if h.parts[part] == 0 {
		for local := range h.config.Ranks {
			h.recordEnd(part*h.config.Ranks+local, statusLost)
		}
	}
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

func (h *hub) recordEnd(rank, status int) {
	if err := h.server.SetIfAbsent(h.config.endedKey(rank), strconv.Itoa(status)); err != nil {
		h.config.Report(fmt.Errorf("cannot record the end of rank %d: %w", rank, err))
	}
}

func (h *hub) finish() {
	for {
		open, expected := h.demand()
		if !open && expected <= 0 {
			return
		}
		var giveUp <-chan time.Time
		if !open {
			giveUp = time.After(expected)
		}
		select {
		case <-h.changed:
		case <-giveUp:
		}
	}
}

// demand reports whether any tunnel is open, and for how much longer a part that has not come is expected.
func (h *hub) demand() (open bool, expected time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listener != nil && len(h.parts) < h.config.Parts-1 {
		expected = time.Until(h.deadline)
	}
	return h.tunnels > 0, expected
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	if h.listener != nil {
		_ = h.listener.Close()
	}
}
