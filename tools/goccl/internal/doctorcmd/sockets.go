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
	// blocked says that small packets have passed, but a large one is outstanding although the peer has room for it.
	blocked     bool
	since, seen time.Time // when it was first and last seen blocked
}

// lossDetector finds paths that drop large packets, which would otherwise show only as a timeout. It samples the
// connections in the background, because a failed init closes them.
type lossDetector struct {
	stop context.CancelFunc
	mu   sync.Mutex
	last map[[2]netip.AddrPort]connection
}

func startLossDetector() *lossDetector {
	ctx, stop := context.WithCancel(context.Background())
	w := &lossDetector{stop: stop, last: map[[2]netip.AddrPort]connection{}}
	go func() {
		ticks := time.Tick(250 * time.Millisecond)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			w.record(listConnections(), time.Now())
		}
	}()
	return w
}

func (w *lossDetector) record(all []connection, now time.Time) {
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
func (w *lossDetector) findings() []finding {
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
	return []finding{mtuCheck.problem(levelError, fixLoss, "small packets passed, but large ones are lost on the way to %s", joinFirst(slices.Sorted(maps.Keys(peers)), ", "))}
}
