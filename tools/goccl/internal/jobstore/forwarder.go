package jobstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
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

	mu sync.Mutex
	// holding says that an idle tunnel is open until close. It keeps part 0 serving while this part has no client,
	// as when its only rank is being replaced.
	holding bool
}

func newForwarder(config Config) *forwarder {
	ctx, cancel := context.WithCancel(context.Background())
	return &forwarder{config: config, ctx: ctx, cancel: cancel}
}

func (f *forwarder) serve(client *net.TCPConn) {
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
	if f.holding {
		return nil
	}
	tunnel, err := f.dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(f.ctx, func() { _ = tunnel.Close() })
	f.holding = true
	return nil
}

// dial tries until ctx ends or it is refused, because part 0 may not be listening yet.
func (f *forwarder) dial(ctx context.Context) (*tls.Conn, error) {
	var cause error // the latest error that is not merely the end of ctx
	for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
		tunnel, err := dialTunnel(ctx, f.config)
		if err == nil || errors.Is(err, errRefused) {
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
	flushed := make(chan struct{})
	go func() {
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
