//go:build !linux || portable

package tcp

import (
	"sync"
	"time"
)

// poller is where pumps and Interrupt wake a rank.
type poller struct {
	made sync.Once
	rung chan struct{}
}

func (p *poller) bell() chan struct{} {
	p.made.Do(func() { p.rung = make(chan struct{}, 1) })
	return p.rung
}

func (p *poller) ring() {
	select {
	case p.bell() <- struct{}{}:
	default:
	}
}

func (p *poller) close() {}

func (p *poller) arm(s *socket) error {
	s.fd.watch(watch{p, s.wanted, s.writing})
	s.watched, s.wanted, s.writing = true, false, false
	return nil
}

// Park sleeps until a socket that had nothing to read has something, one with a
// backlog has room, Interrupt is called, or limit has passed. It may return early.
func (ls *Links) Park(limit time.Duration) error {
	if err := ls.arm(); err != nil {
		return err
	}
	select {
	case <-ls.poller.bell():
	case <-time.After(limit):
	}
	return nil
}

// Interrupt ends the Park in progress, or else the next. It is safe from any goroutine, and ls may be nil.
func (ls *Links) Interrupt() {
	if ls != nil {
		ls.poller.ring()
	}
}
