package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// otherAddressesTime is how long the other addresses get once one has connected or refused.
const otherAddressesTime = time.Second

// Dialer remembers which addresses have led anywhere. It is safe from any goroutine.
type Dialer struct {
	own []Interface

	mu      sync.Mutex
	history map[netip.Addr]history
}

// history is the best that has become of the dials to an address.
type history int8

const (
	untried history = iota
	reached
	silent
)

// NewDialer returns a dialer for a host with the given interfaces.
func NewDialer(own []Interface) *Dialer { return &Dialer{own: own, history: map[netip.Addr]history{}} }

// attempt is what became of one address.
type attempt struct {
	address netip.AddrPort
	err     error
}

// Unreachable lists all that was tried.
type Unreachable struct{ attempts []attempt }

var (
	errOwn    = errors.New("this host has that address too")
	errSilent = errors.New("no answer")
)

func (u *Unreachable) Error() string {
	var parts []string
	for _, a := range u.attempts {
		parts = append(parts, fmt.Sprintf("%v (%v)", a.address, a.err))
	}
	return "tried " + cmp.Or(strings.Join(parts, ", "), "no address")
}

// Unwrap returns each attempt's error. One that is a *fault.Error is a refusal of the key.
func (u *Unreachable) Unwrap() []error {
	var errs []error
	for _, a := range u.attempts {
		errs = append(errs, a.err)
	}
	return errs
}

// order puts what has been silent last, and gives a link-local address each zone that it might be in.
func (d *Dialer) order(offer []netip.AddrPort, otherMachine bool) (candidates []netip.AddrPort, skipped []attempt) {
	for _, at := range offer {
		switch a := at.Addr(); {
		case otherMachine && IsOwn(d.own, a):
			skipped = append(skipped, attempt{at, errOwn})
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
	slices.SortStableFunc(candidates, func(a, b netip.AddrPort) int { return int(d.history[a.Addr()]/silent - d.history[b.Addr()]/silent) })
	return candidates, skipped
}

// note records what became of an address, and returns what was known before.
func (d *Dialer) note(a netip.AddrPort, l history) history {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.history[a.Addr()]
	if last != reached && l != untried {
		d.history[a.Addr()] = l
	}
	return last
}

// dialEvent reports on an attempt. With neither conn nor err, it has connected and awaits the proof.
type dialEvent struct {
	index int
	conn  *control.Conn
	err   error
}

// Dial tries the offered addresses in order, each once the last has failed or
// been slow, and returns the first connection that proves the key. otherMachine
// says that the peer is on another host. A peer whose host answers but which
// does not is awaited until ctx ends, since it may only be stopped. Any error is *Unreachable.
func (d *Dialer) Dial(ctx context.Context, offer []netip.AddrPort, otherMachine bool, key control.Key) (*control.Conn, error) {
	candidates, skipped := d.order(offer, otherMachine)
	ctx, cancel := context.WithCancel(ctx)
	events := make(chan dialEvent, 2*len(candidates))
	var attempts []attempt
	var work sync.WaitGroup
	defer func() {
		cancel()
		work.Wait()
		for len(events) > 0 {
			if p := <-events; p.conn != nil {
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
				attempts = append(attempts, attempt{candidates[index], errSilent})
				work.Go(func() { try(ctx, connecting, candidates[index], key, index, events) })
				next.Reset(tuning.DialStagger.Duration())
			}
		case p := <-events:
			switch at := candidates[p.index]; {
			case p.conn != nil:
				d.note(at, reached)
				for _, a := range attempts[:p.index] {
					if a.err != control.ErrNoHandshake { //nolint:errorlint // it was stored above
						d.note(a.address, silent)
					}
				}
				return p.conn, nil
			case p.err == nil:
				attempts[p.index].err = control.ErrNoHandshake
				next.Reset(otherAddressesTime)
			default:
				attempts[p.index].err, failed = p.err, failed+1
				next.Reset(0)
				if !control.NotListening(p.err) {
					break
				}
				if d.note(at, untried) == reached {
					failed = len(candidates) // the host is the right one
				} else if failed < len(candidates) {
					defer time.AfterFunc(otherAddressesTime, giveUp).Stop()
				}
			}
		case <-ctx.Done():
			failed = len(candidates)
		}
	}
	return nil, &Unreachable{append(attempts, skipped...)}
}

func try(ctx, connecting context.Context, at netip.AddrPort, key control.Key, index int, events chan<- dialEvent) {
	connecting, cancel := stopwatch.WithTimeout(connecting, tuning.DialTime.Duration(), nil)
	socket, err := new(net.Dialer).DialContext(connecting, "tcp", at.String())
	cancel()
	if err != nil {
		var errno syscall.Errno
		if errors.As(err, &errno) {
			events <- dialEvent{index: index, err: errno}
		} else {
			events <- dialEvent{index: index, err: errSilent}
		}
		return
	}
	events <- dialEvent{index: index}
	c := control.OverTCP(socket.(*net.TCPConn))
	switch err := c.Prove(ctx, control.Dialer, key); {
	case err == nil:
		events <- dialEvent{index: index, conn: c}
	case ctx.Err() != nil:
		events <- dialEvent{index: index, err: control.ErrNoHandshake}
	default:
		events <- dialEvent{index: index, err: err}
	}
}
