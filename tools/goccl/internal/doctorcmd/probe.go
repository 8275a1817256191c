package doctorcmd

import (
	"context"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

const (
	messageSize = 1 << 20
	streamTime  = 200 * time.Millisecond
	mostBytes   = 512 << 20 // of one stream
)

// path is what was measured from one host to another. Each figure is 0 if it is not known.
type path struct {
	From      int     `json:"from"`
	To        int     `json:"to"`
	RoundTrip float64 `json:"round_trip_us"`
	Bandwidth float64 `json:"bits_per_s"`
	Failure   string  `json:"failure,omitempty"`
}

// stalled is the Failure of a path that answers pings.
const stalled = "a large message did not arrive"

// prober measures on a communicator of its own, which has a rank for each host.
// It leaves a call that is stuck pending, since to cancel it would fail all paths.
type prober struct {
	c        *ccl.Comm
	patience time.Duration
}

// newProber is a collective. Only a host's first rank gets one.
func (d *doctor) newProber(ctx context.Context, p post, first bool) (*prober, error) {
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	color := ccl.NoColor
	if first {
		color = 0
	}
	c, err := p.c.Split(ctx, color, 0)
	if c == nil {
		return nil, err
	}
	return &prober{c, d.patience}, nil
}

func (p *prober) close() {
	p.c.Abort()
	_ = p.c.Close() // the results are in
}

// obey takes no longer than the patience. It returns the paths that it pinged, and the one that it received on.
func (p *prober) obey(ctx context.Context, o order) []path {
	limited, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	paths := make([]path, len(o.Ping))
	var work sync.WaitGroup
	for i, peer := range o.Ping {
		work.Go(func() {
			trip, err := p.c.RoundTrip(limited, peer)
			if paths[i] = (path{From: p.c.Rank(), To: peer, RoundTrip: trip.Seconds() * 1e6}); err != nil {
				paths[i].Failure = words.Reason(err)
			}
		})
	}
	work.Wait()
	if o.To == nobody && o.From == nobody {
		return paths
	}
	in := p.stream(ctx, limited.Done(), o.To, o.From)
	if o.From == nobody {
		return paths
	}
	return append(paths, in)
}

// stream sends and receives messages until one starts with a 1. The first of each only opens the path.
func (p *prober) stream(ctx context.Context, expired <-chan struct{}, to, from int) path {
	out, in := make([]byte, messageSize), make([]byte, messageSize)
	var sending, receiving *ccl.Work
	var sendStart, receiveStart time.Time
	sent, received := 0, 0
	result := path{From: from, To: p.c.Rank()}
	for to != nobody || from != nobody {
		if to != nobody && sending == nil {
			sending = p.c.Start(ctx, func(g *ccl.Comm) error { return ccl.Send(ctx, g, out, to) })
		}
		if from != nobody && receiving == nil {
			receiving = p.c.Start(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, in, from) })
		}
		select {
		case <-done(sending):
			if sending.Wait() != nil || out[0] == 1 { // the receiver reports an error
				to = nobody
			} else if sent++; sent == 1 {
				sendStart = time.Now()
			} else if time.Since(sendStart) >= streamTime || sent*messageSize >= mostBytes {
				out[0] = 1
			}
			sending = nil
		case <-done(receiving):
			if err := receiving.Wait(); err != nil {
				result.Failure, from = words.Reason(err), nobody
			} else if received++; received == 1 {
				receiveStart = time.Now()
			} else if result.Bandwidth = float64((received-1)*messageSize) * 8 / time.Since(receiveStart).Seconds(); in[0] == 1 {
				from = nobody
			}
			receiving = nil
		case <-expired:
			if from != nobody && result.Bandwidth == 0 {
				result.Failure = stalled
			}
			return result
		}
	}
	return result
}

// done is never ready for nil.
func done(w *ccl.Work) <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.Done()
}
