// Package jobstore gives the ranks of a job one PyTorch TCPStore that outlives each of them.
//
// Ranks connect to their own launcher, which listens on loopback and accepts only its own user and root. The launcher
// of part 0 holds the data. Every other part forwards each connection through a tunnel, which is TLS in which both
// ends have proved that they know the job's secret:
//
//	rank --loopback--> launcher of part k --tunnel--> launcher of part 0 <--loopback-- rank
//
// Part 0 opens the tunnels' port only when one of its own ranks connects, and the others dial only when one of theirs
// does. So a job that does not use the store costs one idle loopback socket on each host.
package jobstore

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/tools/goccl/internal/tcpstore"
)

// Config says which part of a job a [Store] belongs to. A job of one part needs only EndedKey and Report.
type Config struct {
	Part, Parts int
	Ranks       int           // how many ranks each part has
	EndedKey    string        // followed by a rank, the key that [Store.RecordEnd] sets
	Address     string        // the host:port at which part 0 accepts tunnels
	Secret      []byte        // may be empty only if Address is on loopback
	JobID       string        // keeps apart jobs that have the same secret and address
	Timeout     time.Duration // how long the parts wait for each other
	// Report is told why a client is not served, once for each distinct reason. It may be called from any goroutine.
	Report func(error)
}

func (c Config) endedKey(rank int) string { return c.EndedKey + strconv.Itoa(rank) }

// Store is one launcher's share of the store.
type Store struct {
	listener  *net.TCPListener
	backend   backend
	forwarder *forwarder // nil in part 0
}

// backend answers the ranks of this part.
type backend interface {
	// serve returns when the client is done.
	serve(client *net.TCPConn)
	// recordEnd stores a rank's exit status. It does not wait for another part.
	recordEnd(rank, status int)
	// finish is called once this part's ranks have ended. It returns when no other rank needs this part.
	finish()
	// close releases the backend's listener and its own connections.
	close()
}

// Open starts to serve this part's ranks on a free loopback port.
func Open(config Config) (*Store, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	config.Report = withoutRepeats(config.Report)
	s := &Store{listener: listener}
	if config.Part == 0 {
		limits := tcpstore.Limits{Request: tuning.StoreRequestSize.Value(), Total: tuning.StoreSize.Value()}
		s.backend = newHub(config, tcpstore.NewServer(limits))
	} else {
		s.forwarder = newForwarder(config)
		s.backend = s.forwarder
	}
	go accept(listener, func(client *net.TCPConn) {
		if err := checkPeerUser(client); err != nil {
			config.Report(fmt.Errorf("refused a connection: %w", err))
			return
		}
		s.backend.serve(client)
	})
	return s, nil
}

// Address returns where this part's ranks connect.
func (s *Store) Address() netip.AddrPort { return addrPort(s.listener.Addr()) }

// RecordEnd tells the job's ranks that one of this part has ended with that exit status, and will not be replaced.
// If a part is lost, part 0 records a failure for each of its ranks that has no record.
func (s *Store) RecordEnd(rank, status int) { s.backend.recordEnd(rank, status) }

// IsLost reports whether this part has had a connection to part 0, and has lost it. The data is then gone for good.
func (s *Store) IsLost() bool { return s.forwarder != nil && s.forwarder.lost.Load() }

// TurnedAway signals that a client has connected after the store was lost. PyTorch's client tries again until its timeout.
func (s *Store) TurnedAway() <-chan struct{} {
	if s.forwarder == nil {
		return nil
	}
	return s.forwarder.turnedAway
}

// Finish must be called once this part's ranks have ended. The channel is closed when the other parts no longer need
// this one, which is at once if the store was never used. Part 0 is needed until every other part has closed its
// Store, or has not come within the timeout. Another part is needed until its ranks' last requests are delivered.
func (s *Store) Finish() <-chan struct{} {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		s.backend.finish()
	}()
	return finished
}

// Close stops listening. A client that is already connected is served until it or this process ends.
func (s *Store) Close() {
	_ = s.listener.Close()
	s.backend.close()
}

// acceptPause is the time between tries while this process has no descriptor left for a connection.
const acceptPause = 100 * time.Millisecond

// accept runs handle for each connection on a goroutine of its own, and then closes the connection. It returns when
// the listener is closed. Go has set TCP_NODELAY and keep-alives on each connection.
func accept(listener *net.TCPListener, handle func(*net.TCPConn)) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func addrPort(address net.Addr) netip.AddrPort {
	a := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// maxReports keeps clients from filling the job's output.
const maxReports = 16

// withoutRepeats passes each distinct error on once, because PyTorch's client reconnects until its timeout.
func withoutRepeats(report func(error)) func(error) {
	var mu sync.Mutex
	seen := map[string]bool{}
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if !seen[err.Error()] && len(seen) < maxReports {
			seen[err.Error()] = true
			report(err)
		}
	}
}
