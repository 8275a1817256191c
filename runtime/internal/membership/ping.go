package membership

import (
	"context"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// pings measures round trips on the control path, which a peer answers whatever its program is doing.
type pings struct {
	mu       sync.Mutex
	last     uint64
	underway map[uint64]ping
	slowest  time.Duration
}

type ping struct {
	sent   time.Time
	result chan<- pong // nil, or with room
}

// pong is a peer's answer.
type pong struct {
	trip   time.Duration
	awaits []int // the peers that its calls are waiting for
}

func (p *pings) send(to poster, result chan<- pong) uint64 {
	p.mu.Lock()
	p.last++
	number := p.last
	p.underway[number] = ping{time.Now(), result}
	p.mu.Unlock()
	to.post(notice{Ping: number})
	return number
}

// end is for a ping that has been answered or, with nil, is awaited no longer.
func (p *pings) end(number uint64, answer *pong) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent, ok := p.underway[number]; ok && answer != nil {
		answer.trip = time.Since(sent.sent)
		if sent.result != nil {
			sent.result <- *answer
		} else {
			p.slowest = max(p.slowest, answer.trip)
		}
	}
	delete(p.underway, number)
}

// stretch adds to a time that peers have to answer in what the slowest connection needs for a handshake.
func (p *pings) stretch(limit time.Duration) time.Duration {
	const tripsPerHandshake = 6
	p.mu.Lock()
	defer p.mu.Unlock()
	return limit + min(tripsPerHandshake*p.slowest, 10*limit)
}

// RoundTrip returns the shortest of a few round trips to a rank. It is safe from any goroutine.
func (g *Group) RoundTrip(ctx context.Context, rank int) (shortest time.Duration, err error) {
	const trips = 8
	if rank == g.rank {
		return 0, nil
	}
	for trip := range trips {
		took, err := g.roundTrip(ctx, rank)
		if err != nil {
			return 0, err
		}
		if trip == 0 || took < shortest {
			shortest = took
		}
	}
	return shortest, nil
}

func (g *Group) roundTrip(ctx context.Context, rank int) (time.Duration, error) {
	s, result := g.session, make(chan pong, 1)
	defer s.pings.end(s.pings.send(s.reach(g.peers[rank]), result), nil)
	var watch stopwatch.Watch
	look := time.NewTicker(10 * time.Millisecond)
	defer look.Stop()
	for {
		select {
		case answer := <-result:
			return answer.trip, nil
		case <-ctx.Done():
			return 0, fault.From(ctx.Err()).In("rank %d did not answer", rank).Blaming(rank)
		case <-s.running.Done():
			return 0, fault.From(s.running.Err()).In("the communicator was closed")
		case <-look.C:
		}
		if err := g.PeerExit(rank); err != nil && g.exited(rank) {
			return 0, err
		}
		if job := g.Limits().Job; watch.Elapsed() >= job && job > 0 {
			return 0, g.overdue([]int{rank}, "did not answer")
		}
	}
}
