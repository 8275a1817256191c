package membership

import (
	"time"

	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
)

// This file notices a data connection whose packets vanish while its peer can be reached, as when a firewall has
// forgotten it or one of several paths is down. The heartbeat uses another connection, and cannot see that.

// socketID names a socket within a session.
type socketID struct {
	linkSocket
	peer int
}

// stall is a socket whose packets have gone unanswered. It is forgotten as soon as one is answered.
type stall struct {
	// watch runs while the peer answers pings, and tries is the socket's count when it started.
	watch stopwatch.Watch
	tries int
	// A ping is under way, with this number, and was sent at this time by the watch.
	ping   uint64
	pinged time.Duration
	pong   chan pong
}

// retransmissionsToFail keeps a connection that is merely backing off after an outage from counting as stalled.
const retransmissionsToFail = 2

// watchSockets ends each socket that stays stalled for two thirds of the node timeout, so that calls know within all of it.
func (s *Session) watchSockets() {
	stalls := map[socketID]*stall{}
	for {
		node, period := s.pace()
		pause := time.Second
		if node > 0 {
			pause = min(period, node/16)
		}
		if len(stalls) > 0 {
			pause = min(pause, stopwatch.Tick)
		}
		select {
		case <-time.After(max(pause, time.Millisecond)):
			stalls = s.checkSockets(stalls, node)
		case <-s.running.Done():
			return
		}
	}
}

// checkSockets returns the sockets that are stalled now. With the node timeout off, none counts as stalled.
func (s *Session) checkSockets(before map[socketID]*stall, node time.Duration) map[socketID]*stall {
	now := map[socketID]*stall{}
	var groups []*Group
	if node > 0 {
		groups = s.openGroups()
	}
	for _, g := range groups {
		for c := range transport.Channels {
			for _, u := range g.links[c].Unanswered() {
				id := socketID{linkSocket{g.id, c, u.Index}, g.peers[u.Rank]}
				st := before[id]
				if st == nil || u.Tries < st.tries {
					st = &stall{tries: u.Tries}
				}
				if s.hasFailed(st, id.peer, u.Tries, node) {
					g.links[c].Abandon(u.Rank, u.Index)
					s.reach(id.peer).post(notice{Stalled: &id.linkSocket})
				} else {
					now[id] = st
				}
			}
		}
	}
	for id, st := range before {
		if now[id] != st {
			s.pings.end(st.ping, nil)
		}
	}
	return now
}

// hasFailed advances a stall. A peer that stops answering pings starts it afresh, since that is an outage.
func (s *Session) hasFailed(st *stall, peer, tries int, node time.Duration) bool {
	elapsed := st.watch.Elapsed()
	answered := len(st.pong) > 0 || s.isGone(peer)
	switch {
	case answered && elapsed >= 2*node/3 && tries >= st.tries+retransmissionsToFail:
		return true
	case st.pong == nil || answered:
		s.pings.end(st.ping, nil)
		st.pong, st.pinged = make(chan pong, 1), elapsed
		st.ping = s.pings.send(s.reach(peer), st.pong)
	case elapsed-st.pinged > node/5:
		st.watch, st.tries, st.pinged = stopwatch.Watch{}, tries, -node
		s.watch.probe(peer)
	}
	return false
}

// hearStall ends this rank's end of a socket that the peer has given up.
func (s *Session) hearStall(peer int, l *linkSocket) {
	g := s.group(l.Group)
	if g == nil || l.Channel < 0 || l.Channel >= transport.Channels || l.Index < 0 || l.Index >= tcp.MaxSockets {
		return
	}
	if rank := g.rankOf(peer); rank >= 0 {
		g.links[l.Channel].Abandon(rank, l.Index)
	}
}
