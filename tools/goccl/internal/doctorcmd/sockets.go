package doctorcmd

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// stuckAfter is how long a large packet may await its acknowledgement.
	stuckAfter = time.Second

	fixLoss = "give both hosts, and every switch, bridge and tunnel between them, the same MTU; or lower the hosts': ip link set dev NAME mtu 1280"
)

// connection is a TCP connection that the library has made to another machine.
type connection struct {
	local, remote netip.AddrPort
	mtu           int // of the path, as the kernel believes
	acked         uint64
	// blocked says that small packets have passed, and that a large one is due for which the peer has room.
	blocked     bool
	since, seen time.Time // when it was first and last seen so
}

// lossWatch explains a timeout. It looks at the connections while they last, since a failed init closes them.
type lossWatch struct {
	stop context.CancelFunc
	mu   sync.Mutex
	last map[[2]netip.AddrPort]connection
}

func watchLosses() *lossWatch {
	ctx, stop := context.WithCancel(context.Background())
	w := &lossWatch{stop: stop, last: map[[2]netip.AddrPort]connection{}}
	go func() {
		for ticks := time.Tick(250 * time.Millisecond); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			w.note(listConnections(), time.Now())
		}
	}()
	return w
}

func (w *lossWatch) note(all []connection, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range all {
		ends := [2]netip.AddrPort{c.local, c.remote}
		c.since, c.seen = now, now
		if last := w.last[ends]; last.blocked && c.blocked && last.acked == c.acked {
			c.since = last.since
		}
		w.last[ends] = c
	}
}

// findings names the peers whose connections were stuck when last seen.
func (w *lossWatch) findings() []finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	peers := map[string]bool{}
	for _, c := range w.last {
		if c.seen.Sub(c.since) >= stuckAfter {
			peers[c.remote.Addr().String()+" (MTU "+strconv.Itoa(c.mtu)+" here)"] = true
		}
	}
	if len(peers) == 0 {
		return nil
	}
	return []finding{mtuCheck.finds(serious, fixLoss, "small packets passed, but large ones are lost on the way to %s", some(slices.Sorted(maps.Keys(peers)), ", "))}
}
