package doctorcmd

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// A stream is batches of messages. Each batch is twice the last, until one takes batchTime.
const (
	firstBatch  = 64 << 10
	lastBatch   = 256 << 20
	messageSize = 4 << 20
	batchTime   = time.Duration(tuning.DoctorBatchTime)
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

// prober measures a host's paths, on its first rank.
type prober struct {
	job      *ccl.Comm
	ranks    [][]int // by host
	host     int
	patience time.Duration
	// streams has a rank for each host. A stream that stalls fails it, and job can still carry the report.
	streams *ccl.Comm
}

// split is a collective that makes the communicator for streams. Only a host's first rank gets one.
func split(ctx context.Context, p post, first bool) (*ccl.Comm, error) {
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	defer cancel()
	color := ccl.NoColor
	if first {
		color = 0
	}
	return p.c.Split(ctx, color, 0)
}

func (p *prober) close() {
	if p.streams != nil {
		_ = p.streams.Close() // the results are in
	}
}

// obey returns the paths that it pinged, or the one that it received on. Measuring takes no longer than the patience.
func (p *prober) obey(ctx context.Context, o order) (paths []path, err error) {
	if o.Done && p.streams == nil {
		return nil, p.tellMates(ctx, o)
	}
	if o.Split {
		if err := p.tellMates(ctx, o); err != nil {
			return nil, err
		}
		p.streams, err = split(ctx, post{p.job, p.patience}, true)
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	switch {
	case o.Done:
		return nil, nil
	case o.To != nobody:
		p.send(ctx, o.To)
		return nil, nil
	case o.From != nobody:
		return []path{p.receive(ctx, o.From)}, nil
	}
	return p.ping(ctx, o.Ping), nil
}

// tellMates passes on the one order that the host's other ranks wait for.
func (p *prober) tellMates(ctx context.Context, o order) error {
	for _, mate := range p.ranks[p.host][1:] {
		if err := (post{p.job, p.patience}).send(ctx, mate, o); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) ping(ctx context.Context, hosts []int) []path {
	paths := make([]path, len(hosts))
	var work sync.WaitGroup
	for i, h := range hosts {
		work.Go(func() {
			trip, err := p.job.RoundTrip(ctx, p.ranks[h][0])
			switch paths[i] = (path{From: p.host, To: h}); {
			case err == nil:
				paths[i].RoundTrip = trip.Seconds() * 1e6
			case ctx.Err() != nil:
				paths[i].Failure = "no answer in " + p.patience.String()
			default:
				paths[i].Failure = strings.TrimPrefix(words.Reason(err), "round trip: ")
			}
		})
	}
	work.Wait()
	return paths
}

// send sends each batch that the receiver asks for. It is the receiver that reports an error.
func (p *prober) send(ctx context.Context, to int) {
	message := make([]byte, messageSize)
	for batch := []int64{0}; ccl.Recv(ctx, p.streams, batch, to) == nil && batch[0] > 0; {
		for left := batch[0]; left > 0; left -= messageSize {
			if ccl.Send(ctx, p.streams, message[:min(left, messageSize)], to) != nil {
				return
			}
		}
	}
}

// receive times a stream. The first batch only opens the path.
func (p *prober) receive(ctx context.Context, from int) path {
	result, message := path{From: from, To: p.host}, make([]byte, messageSize)
	began := time.Now()
	fetch := func(batch int64) error {
		err := ccl.Send(ctx, p.streams, []int64{batch}, from)
		for left := batch; left > 0 && err == nil; left -= messageSize {
			err = ccl.Recv(ctx, p.streams, message[:min(left, messageSize)], from)
		}
		return err
	}
	err := fetch(firstBatch)
	for batch, took := int64(2*firstBatch), time.Duration(0); err == nil && took < batchTime && batch <= lastBatch; batch *= 2 {
		start := time.Now()
		if err = fetch(batch); err == nil {
			took = time.Since(start)
			result.Bandwidth = float64(8*batch) / took.Seconds()
		}
	}
	if err == nil {
		err = fetch(0)
	}
	switch {
	case err == nil:
	// Another host's patience may end a little sooner than this one's.
	case errors.Is(err, context.DeadlineExceeded) || time.Since(began) > p.patience/2:
		result.Failure = stalled
	default:
		result.Failure = words.Reason(err)
	}
	return result
}
