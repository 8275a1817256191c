package tcp

import "errors"

var errStalled = errors.New("its packets vanish, though the ranks reach each other by other connections")

// Unanswered is a socket whose last packets the peer's kernel has not acknowledged.
type Unanswered struct {
	Rank, Index int
	Tries       int // retransmissions and probes since the last answer
}

// Unanswered lists such sockets, where the system tells. It is safe from any goroutine, and ls may be nil.
func (ls *Links) Unanswered() (sockets []Unanswered) {
	ls.eachOpen(func(rank, index int, s *socket) {
		if tries := unanswered(s.fd); tries > 0 && !s.abandoned {
			sockets = append(sockets, Unanswered{rank, index, tries})
		}
	})
	return sockets
}

// Abandon ends a socket whose packets vanish. It is safe from any goroutine, and ls may be nil.
func (ls *Links) Abandon(rank, index int) {
	ls.eachOpenTo(rank, func(i int, s *socket) {
		if i == index {
			s.abandoned = true
			ls.links[rank].stalled.Store(true)
			sever(s.fd)
		}
	})
}
