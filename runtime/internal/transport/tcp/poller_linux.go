//go:build linux && !portable

package tcp

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// poller is an epoll set that Go's own poller watches. The sockets themselves
// are kept out of Go's, which would wake a thread for every packet. For the same
// reason, a socket is in this set only while the rank sleeps.
type poller struct {
	file  *os.File // nil until the first Sleep
	raw   syscall.RawConn
	fd    int
	ready func(uintptr) bool
	armed []int // The descriptors in the set.

	// The sleeper sets sleeping and then reads woken. A waker does the reverse.
	sleeping, woken atomic.Bool
}

func (p *poller) open() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // it cannot fail on an open descriptor
	p.fd, p.file = fd, os.NewFile(uintptr(fd), "poller")
	events := make([]unix.EpollEvent, 1)
	p.ready = func(uintptr) bool {
		n, _ := unix.EpollWait(fd, events, 0)
		return n != 0
	}
	p.raw, err = p.file.SyscallConn()
	return err
}

func (p *poller) close() {
	if p.file != nil {
		_ = p.file.Close()
	}
}

func (p *poller) arm(s *socket) error {
	var event unix.EpollEvent
	if s.wanted {
		event.Events |= unix.EPOLLIN
	}
	if s.writing {
		event.Events |= unix.EPOLLOUT
	}
	s.wanted, s.writing = false, false
	p.armed = append(p.armed, s.fd)
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, s.fd, &event))
}

// disarm empties the set.
func (p *poller) disarm() {
	for _, fd := range p.armed {
		_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // It fails only if arm did.
	}
	p.armed = p.armed[:0]
}

// Sleep implements transport.Links.
func (ls *Links) Sleep(limit time.Duration) error {
	p := &ls.poller
	if p.file == nil {
		if err := p.open(); err != nil {
			return err
		}
	}
	defer p.disarm()
	if err := ls.watchSockets(); err != nil {
		return err
	}
	if err := p.file.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	p.sleeping.Store(true)
	if !p.woken.Load() {
		_ = p.raw.Read(p.ready) // the only error is the deadline
	}
	p.sleeping.Store(false)
	p.woken.Store(false)
	return nil
}

// Wake implements transport.Links.
func (ls *Links) Wake() {
	p := &ls.poller
	p.woken.Store(true)
	if p.sleeping.Load() {
		_ = p.file.SetReadDeadline(time.Unix(1, 0))
	}
}
