package jobstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/tcpstore"
)

const (
	// The pause between two dials doubles from firstRedial to lastRedial.
	firstRedial = 5 * time.Millisecond
	lastRedial  = 250 * time.Millisecond
	// flushTime is how long a part that has ended waits for part 0 to take its ranks' last requests.
	flushTime = 2 * time.Second
)

// forwarder is the backend of every part but 0. It gives each client a tunnel of its own.
type forwarder struct {
	config Config
	ctx    context.Context // ends with close
	cancel context.CancelFunc
	// relays is read-locked by each client that is being relayed, so that finish can wait for them all.
	relays sync.RWMutex
	// records holds the requests of recordEnd until the idle tunnel takes them. It has room for one from each rank.
	records      chan []byte
	closeRecords sync.Once
	recorded     chan struct{} // closed when the idle tunnel has taken the last of them
	lost         atomic.Bool   // the idle tunnel has broken
	turnedAway   chan struct{} // signals that a client has come since then

	mu sync.Mutex // held while the idle tunnel is being opened
	// holding says that an idle tunnel is open until close. It keeps part 0 serving while this part has no client,
	// as when its only rank is being replaced.
	holding atomic.Bool
}

func newForwarder(config Config) *forwarder {
	ctx, cancel := context.WithCancel(context.Background())
	return &forwarder{
		config:     config,
		ctx:        ctx,
		cancel:     cancel,
		records:    make(chan []byte, config.Ranks),
		recorded:   make(chan struct{}),
		turnedAway: make(chan struct{}, 1),
	}
}

func (f *forwarder) serve(client *net.TCPConn) {
	if f.lost.Load() {
		select {
		case f.turnedAway <- struct{}{}:
		default:
		}
		return
	}
	tunnel, err := f.connect()
	if err != nil {
		if f.ctx.Err() == nil {
			f.config.Report(fmt.Errorf("cannot reach the launcher of --node-rank 0 at %s: %w", f.config.Address, err))
		}
		return
	}
	defer tunnel.Close()
	f.relays.RLock()
	defer f.relays.RUnlock()
	go func() {
		_, _ = io.Copy(tunnel, client)
		_ = tunnel.CloseWrite()
	}()
	_, _ = io.Copy(client, tunnel)
}

// connect returns a tunnel for a client.
func (f *forwarder) connect() (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(f.ctx, f.config.Timeout)
	defer cancel()
	if err := f.hold(ctx); err != nil {
		return nil, err
	}
	return f.dial(ctx)
}

// hold opens the idle tunnel, unless it is open.
func (f *forwarder) hold(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holding.Load() {
		return nil
	}
	tunnel, err := f.dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(f.ctx, func() { _ = tunnel.Close() })
	f.holding.Store(true)
	go f.sendRecords(tunnel)
	go f.watch(tunnel)
	return nil
}

func (f *forwarder) recordEnd(rank, status int) {
	f.records <- tcpstore.SetRequest(f.config.endedKey(rank), strconv.Itoa(status))
}

func (f *forwarder) sendRecords(idle *tls.Conn) {
	defer close(f.recorded)
	for request := range f.records {
		_, _ = idle.Write(request) // watch notices a failure
	}
}

// watch waits for the end of the idle tunnel, on which part 0 sends nothing.
func (f *forwarder) watch(idle *tls.Conn) {
	_, _ = io.Copy(io.Discard, idle)
	f.lost.Store(true)
}

// dial tries until ctx ends, it is refused or part 0 is lost, because part 0 may not be listening yet.
func (f *forwarder) dial(ctx context.Context) (*tls.Conn, error) {
	var cause error // the latest error that is not merely the end of ctx
	for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
		tunnel, err := dialTunnel(ctx, f.config)
		if err == nil || errors.Is(err, errRefused) || f.lost.Load() {
			return tunnel, err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, cause
		}
	}
}

func (f *forwarder) finish() {
	f.closeRecords.Do(func() { close(f.records) })
	flushed := make(chan struct{})
	go func() {
		if f.holding.Load() {
			<-f.recorded
		}
		f.relays.Lock()
		defer f.relays.Unlock()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(flushTime):
	}
}

func (f *forwarder) close() { f.cancel() }
