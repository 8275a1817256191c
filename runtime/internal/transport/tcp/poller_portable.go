//go:build !linux || portable

package tcp

import (
	"sync"
	"time"
)

// poller is where pumps and Wake wake a rank.
type poller struct {
	made  sync.Once
	woken chan struct{}
}

func (p *poller) signal() chan struct{} {
	p.made.Do(func() { p.woken = make(chan struct{}, 1) })
	return p.woken
}

func (p *poller) wake() {
	select {
	case p.signal() <- struct{}{}:
	default:
	}
}

func (p *poller) close() {}

func (p *poller) arm(s *socket) error {
	s.fd.watch(watch{p, s.wanted, s.writing})
	s.wanted, s.writing = false, false
	return nil
}

// Sleep implements transport.Links.
func (ls *Links) Sleep(limit time.Duration) error {
	if err := ls.watchSockets(); err != nil {
		return err
	}
	select {
	case <-ls.poller.signal():
	case <-time.After(limit):
	}
	return nil
}

// Wake implements transport.Links.
func (ls *Links) Wake() { ls.poller.wake() }
