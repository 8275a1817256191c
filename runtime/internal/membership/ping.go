package membership

import (
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// pong answers a ping.
type pong struct {
	Number uint64 `json:"number"`
	// Awaits has the world ranks that the sender's calls are waiting for, in all its communicators.
	Awaits []int `json:"awaits,omitempty"`

	trip time.Duration
}

// pinger makes round trips on the control connections. A peer answers whatever its program is doing.
type pinger struct {
	session *Session

	mu      sync.Mutex
	last    uint64 // the number of the last ping
	pending map[uint64]ping
	slowest time.Duration // of the round trips that were made to measure a new connection
}

type ping struct {
	sent   time.Time
	result chan<- pong
}

func (p *pinger) init(s *Session) { p.session, p.pending = s, map[uint64]ping{} }

// send pings a peer, and returns the ping's number. The answer goes to result, which must have room.
// A ping with a nil result measures a new connection.
func (p *pinger) send(peer int, result chan<- pong) uint64 {
	p.mu.Lock()
	p.last++
	number := p.last
	p.pending[number] = ping{time.Now(), result}
	p.mu.Unlock()
	p.session.topic.Post(peer, message{Ping: number})
	return number
}

// forget drops a ping whose answer is no longer awaited.
func (p *pinger) forget(number uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pending, number)
}

func (p *pinger) answer(peer int, number uint64) {
	s, answer := p.session, pong{Number: number}
	s.mu.Lock()
	for _, g := range s.groups {
		answer.Awaits = append(answer.Awaits, g.Timeouts.awaitedWorldRanks()...)
	}
	s.mu.Unlock()
	s.tell(message{Pong: &answer}, peer)
}

func (p *pinger) receive(answer pong) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ping, ok := p.pending[answer.Number]
	if !ok {
		return
	}
	delete(p.pending, answer.Number)
	answer.trip = time.Since(ping.sent)
	if ping.result != nil {
		ping.result <- answer
	} else {
		p.slowest = max(p.slowest, answer.trip)
	}
}

// stretch lengthens the time that peers have for an answer by what the slowest connection needs for a handshake.
func (p *pinger) stretch(limit time.Duration) time.Duration {
	const tripsPerHandshake = 6
	p.mu.Lock()
	defer p.mu.Unlock()
	return limit + min(tripsPerHandshake*p.slowest, 10*limit)
}

// replyTime is how long a rank waits for a peer to answer a question. Only a peer that is stopped needs longer.
func (p *pinger) replyTime() time.Duration { return p.stretch(tuning.StatusReplyTime.Duration()) }
