package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// secondThoughts is how long the other addresses get once one has connected or refused.
const secondThoughts = time.Second

// Dialer remembers which addresses have led anywhere. It is safe from any goroutine.
type Dialer struct {
	own []Interface

	mu   sync.Mutex
	luck map[netip.Addr]luck
}

type luck int8

const (
	untried luck = iota
	reached
	silent
)

// NewDialer returns a dialer for a host with the given interfaces.
func NewDialer(own []Interface) *Dialer { return &Dialer{own: own, luck: map[netip.Addr]luck{}} }

// Attempt is what became of one address.
type Attempt struct {
	Address netip.AddrPort
	Err     error
}

// Unreachable lists all that was tried.
type Unreachable struct{ Attempts []Attempt }

var (
	errOwn    = errors.New("this host has that address too")
	errSilent = errors.New("no answer")
	errMute   = errors.New("connected, but no answer to the handshake")
)

func (u *Unreachable) Error() string {
	var parts []string
	for _, a := range u.Attempts {
		parts = append(parts, fmt.Sprintf("%v (%v)", a.Address, a.Err))
	}
	return "tried " + cmp.Or(strings.Join(parts, ", "), "no address")
}

// Unwrap returns each attempt's error. One that is a *fault.Error is a refusal of the key.
func (u *Unreachable) Unwrap() []error {
	var errs []error
	for _, a := range u.Attempts {
		errs = append(errs, a.Err)
	}
	return errs
}

// Vacant reports whether err shows a host on which the peer listens no longer.
func Vacant(err error) bool {
	_, other := errors.AsType[*fault.Error](err)
	return other || fault.Is(err, syscall.ECONNREFUSED) || HungUp(err)
}

// Mute reports whether err shows a host that took the connection, for a process that then said nothing.
func Mute(err error) bool { return errors.Is(err, errMute) }

// HungUp reports whether err is the other end closing a connection, or a reset.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || fault.Is(err, syscall.ECONNRESET) || fault.Is(err, syscall.EPIPE) ||
		fault.Is(err, syscall.ECONNABORTED)
}

// order puts what has been silent last, and gives a link-local address each zone that it might be in.
func (d *Dialer) order(offer []netip.AddrPort, elsewhere bool) (candidates []netip.AddrPort, skipped []Attempt) {
	for _, at := range offer {
		switch a := at.Addr(); {
		case elsewhere && IsOwn(d.own, a):
			skipped = append(skipped, Attempt{at, errOwn})
		case a.Is6() && a.IsLinkLocalUnicast() && a.Zone() == "":
			for _, i := range d.own {
				if slices.ContainsFunc(i.Addresses, netip.Addr.IsLinkLocalUnicast) {
					candidates = append(candidates, netip.AddrPortFrom(zoned(a, i), at.Port()))
				}
			}
		default:
			candidates = append(candidates, at)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	slices.SortStableFunc(candidates, func(a, b netip.AddrPort) int { return int(d.luck[a.Addr()]/silent - d.luck[b.Addr()]/silent) })
	return candidates, skipped
}

// note records an address's luck, and returns the last.
func (d *Dialer) note(a netip.AddrPort, l luck) luck {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.luck[a.Addr()]
	if last != reached && l != untried {
		d.luck[a.Addr()] = l
	}
	return last
}

// progress is news of an attempt. With neither conn nor err, it has connected and awaits the proof.
type progress struct {
	index int
	conn  *control.Conn
	err   error
}

// Dial tries the offered addresses in order, each once the last has failed or
// been slow, and returns the first connection that proves the key. elsewhere
// says that the peer is on another host. A peer whose host answers but which
// does not is awaited until ctx ends, since it may only be stopped. Any error is *Unreachable.
func (d *Dialer) Dial(ctx context.Context, offer []netip.AddrPort, elsewhere bool, key control.Key) (*control.Conn, error) {
	candidates, skipped := d.order(offer, elsewhere)
	ctx, cancel := context.WithCancel(ctx)
	news := make(chan progress, 2*len(candidates))
	var attempts []Attempt
	var work sync.WaitGroup
	defer func() {
		cancel()
		work.Wait()
		for len(news) > 0 {
			if p := <-news; p.conn != nil {
				p.conn.Close()
			}
		}
	}()
	connecting, giveUp := context.WithCancel(ctx)
	defer giveUp()

	next := time.NewTimer(0)
	defer next.Stop()
	for failed := 0; failed < len(candidates); {
		select {
		case <-next.C:
			if index := len(attempts); index < len(candidates) {
				attempts = append(attempts, Attempt{candidates[index], errSilent})
				work.Go(func() { try(ctx, connecting, candidates[index], key, index, news) })
				next.Reset(time.Duration(tuning.DialStagger.Value()))
			}
		case p := <-news:
			switch at := candidates[p.index]; {
			case p.conn != nil:
				d.note(at, reached)
				for _, a := range attempts[:p.index] {
					if a.Err != errMute { //nolint:errorlint // it was stored above
						d.note(a.Address, silent)
					}
				}
				return p.conn, nil
			case p.err == nil:
				attempts[p.index].Err = errMute
				next.Reset(secondThoughts)
			default:
				attempts[p.index].Err, failed = p.err, failed+1
				next.Reset(0)
				if !Vacant(p.err) {
					break
				}
				if d.note(at, untried) == reached {
					failed = len(candidates) // the host is the right one
				} else if failed < len(candidates) {
					defer time.AfterFunc(secondThoughts, giveUp).Stop()
				}
			}
		case <-ctx.Done():
			failed = len(candidates)
		}
	}
	return nil, &Unreachable{append(attempts, skipped...)}
}

func try(ctx, connecting context.Context, at netip.AddrPort, key control.Key, index int, news chan<- progress) {
	connecting, cancel := stopwatch.WithTimeout(connecting, time.Duration(tuning.DialTime.Value()), nil)
	socket, err := new(net.Dialer).DialContext(connecting, "tcp", at.String())
	cancel()
	if err != nil {
		var errno syscall.Errno
		if errors.As(err, &errno) {
			news <- progress{index: index, err: errno}
		} else {
			news <- progress{index: index, err: errSilent}
		}
		return
	}
	news <- progress{index: index}
	c := control.OverTCP(socket.(*net.TCPConn))
	stop := context.AfterFunc(ctx, c.Close)
	if err = c.Prove(control.Dialer, key); !stop() {
		err = errMute
	}
	if err != nil {
		c.Close()
		c = nil
	}
	news <- progress{index, c, err}
}
