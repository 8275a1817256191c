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

// path is what was measured from one host to another. Each value is 0 if it is not known.
type path struct {
	From      int     `json:"from"`
	To        int     `json:"to"`
	RoundTrip float64 `json:"round_trip_us"`
	Bandwidth float64 `json:"bits_per_s"`
	Failure   string  `json:"failure,omitempty"`
}

// stalled is the Failure of a path that carries pings but not large messages.
const stalled = "a large message did not arrive"

// prober measures the paths of one host. It runs on the local leader.
type prober struct {
	job     *ccl.Comm
	ranks   [][]int // by host
	host    int
	timeout time.Duration
	// streams is a separate communicator with one rank for each host. A stream that stalls
	// makes it fail, and job can then still carry the report.
	streams *ccl.Comm
}

// split is a collective that makes the communicator for streams. Only a host's first rank gets one.
func split(ctx context.Context, p messenger, first bool) (*ccl.Comm, error) {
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

// execute carries out a request within p.timeout. It returns the paths that it pinged, or the path on which it
// received a stream.
func (p *prober) execute(ctx context.Context, o request) (paths []path, err error) {
	if o.Done && p.streams == nil {
		return nil, p.forwardToLocalRanks(ctx, o)
	}
	if o.Split {
		if err := p.forwardToLocalRanks(ctx, o); err != nil {
			return nil, err
		}
		p.streams, err = split(ctx, messenger{p.job, p.timeout}, true)
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	switch {
	case o.Done:
		return nil, nil
	case o.To != noHost:
		p.send(ctx, o.To)
		return nil, nil
	case o.From != noHost:
		return []path{p.receive(ctx, o.From)}, nil
	}
	return p.ping(ctx, o.Ping), nil
}

// forwardToLocalRanks passes on the one request that the host's other ranks wait for.
func (p *prober) forwardToLocalRanks(ctx context.Context, o request) error {
	for _, peer := range p.ranks[p.host][1:] {
		if err := (messenger{p.job, p.timeout}).send(ctx, peer, o); err != nil {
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
			paths[i] = path{From: p.host, To: h}
			switch {
			case err == nil:
				paths[i].RoundTrip = trip.Seconds() * 1e6
			case ctx.Err() != nil:
				paths[i].Failure = "no answer in " + p.timeout.String()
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
	batch := []int64{0}
	for {
		if err := ccl.Recv(ctx, p.streams, batch, to); err != nil || batch[0] <= 0 {
			return
		}
		for left := batch[0]; left > 0; left -= messageSize {
			if ccl.Send(ctx, p.streams, message[:min(left, messageSize)], to) != nil {
				return
			}
		}
	}
}

// receive times a stream. The first batch only opens the path.
func (p *prober) receive(ctx context.Context, from int) path {
	result := path{From: from, To: p.host}
	message := make([]byte, messageSize)
	began := time.Now()
	fetch := func(batch int64) error {
		err := ccl.Send(ctx, p.streams, []int64{batch}, from)
		for left := batch; left > 0 && err == nil; left -= messageSize {
			err = ccl.Recv(ctx, p.streams, message[:min(left, messageSize)], from)
		}
		return err
	}
	err := fetch(firstBatch)
	var took time.Duration
	for batch := int64(2 * firstBatch); err == nil && took < batchTime && batch <= lastBatch; batch *= 2 {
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
	// Another host's timeout may end a little sooner than this one's.
	case errors.Is(err, context.DeadlineExceeded) || time.Since(began) > p.timeout/2:
		result.Failure = stalled
	default:
		result.Failure = words.Reason(err)
	}
	return result
}
