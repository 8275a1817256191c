package tcp

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// A dial costs far more than a split. So an endpoint from a split that closes in good order is parked: its
// sockets stay open for a moment, and the next split of the same ranks takes them over, with no further message.
//
// In that split each member claims its last parked endpoint, and gives that one's ID and balance as its address.
// A balance adds a hash of each socket's count of sent frames, and subtracts one of its count of received frames.
// If all members name one endpoint and their balances sum to 0, every frame between them has been received, and both
// ends of a link have the same sockets. All then take those over. Otherwise none does, and they dial as usual.

// maxParked is the most endpoints that are parked at once.
const maxParked = 8

// CloseQuietly implements transport.QuietCloser. Only the end of its sockets ends a
// peer's receive, so an endpoint that has any for sends and receives is not parked.
func (e *Endpoint) CloseQuietly() bool {
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.parks = e.config.FromSplit && len(t.parked) < maxParked && !e.links[transport.PointToPoint].hasSockets()
	return e.parks
}

// MayBeOpen implements transport.QuietCloser.
func (e *Endpoint) MayBeOpen() (worldRanks []int) {
	if e.closedByAll.Load() {
		return nil
	}
	for _, rank := range e.config.Peers {
		worldRanks = append(worldRanks, e.config.WorldRanks[rank])
	}
	return worldRanks
}

func (ls *Links) hasSockets() bool {
	for _, l := range ls.links {
		for index := 0; l != nil && index < len(l.all); index++ {
			if l.all[index].Load() != nil {
				return true
			}
		}
	}
	return false
}

// park stands for Close. The endpoint stays among the open ones, so that its sockets are still looked after.
func (e *Endpoint) park() {
	e.closePollers()
	t := e.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	e.parkedAt = time.Now()
	t.parked = append(t.parked, e)
	if !t.expiring {
		t.expiring = true
		t.control.Go(t.expire)
	}
}

// expire ends the parked endpoints that nobody claims in time, and all of them when ctx ends. It returns once none is left.
func (t *Transport) expire(ctx context.Context) {
	limit := tuning.ParkTime.Duration()
	for more := true; more; {
		select {
		case <-time.After(limit / 2):
		case <-ctx.Done():
		}
		t.mu.Lock()
		var expired []*Endpoint
		for len(t.parked) > 0 && (ctx.Err() != nil || time.Since(t.parked[0].parkedAt) >= limit) {
			expired = append(expired, t.parked[0])
			t.parked = slices.Delete(t.parked, 0, 1)
		}
		more = len(t.parked) > 0
		t.expiring = more
		t.mu.Unlock()
		for _, e := range expired {
			e.end()
		}
	}
}

// membersKey is the same for endpoints of the same kind with the same members, in any order.
type membersKey struct {
	isView bool
	digest uint64
}

func membersOf(config *transport.Config) membersKey {
	key := membersKey{isView: config.IsView}
	for _, worldRank := range config.WorldRanks {
		key.digest += plan.Digest(1, uint64(worldRank))
	}
	return key
}

// claim takes the last parked endpoint of the same members, if there is one, and returns the address that offers it.
func (e *Endpoint) claim() (address transport.Address) {
	t := e.transport
	t.mu.Lock()
	for i, parked := range slices.Backward(t.parked) {
		if parked.members == e.members {
			e.claimed = parked
			t.parked = slices.Delete(t.parked, i, i+1)
			break
		}
	}
	t.mu.Unlock()
	if e.claimed == nil {
		return address
	}
	binary.LittleEndian.PutUint64(address[:], e.claimed.config.ID)
	binary.LittleEndian.PutUint64(address[8:], e.claimed.balance())
	return address
}

// balance is that of a parked endpoint. A socket that has ended adds a term that no peer subtracts.
func (e *Endpoint) balance() (sum uint64) {
	hash := func(from, to, index int, frames uint64) uint64 {
		return plan.Digest(plan.Digest(plan.Digest(plan.Digest(1, uint64(from)), uint64(to)), uint64(index)), frames)
	}
	own := e.config.Rank
	e.eachOpen(func(l *Link, index int, s *socket) {
		switch {
		case !s.hasCarried():
		case established(s.fd):
			sum += hash(own, l.peer, index, s.framesSent) - hash(l.peer, own, index, s.framesReceived)
		default:
			sum += hash(own, own, index, uint64(l.peer))
		}
	})
	return sum
}

// takeOver moves the sockets of the claimed endpoint to e, if all members' addresses allow that.
func (e *Endpoint) takeOver(addressOf func(rank int) transport.Address) {
	old := e.claimed
	var sum uint64
	for rank := range e.config.WorldRanks {
		address := addressOf(rank)
		if binary.LittleEndian.Uint64(address[:]) != old.config.ID {
			return
		}
		sum += binary.LittleEndian.Uint64(address[8:])
	}
	old.closedByAll.Store(true)
	if sum != 0 {
		return
	}
	old.eachOpen(func(l *Link, index int, s *socket) {
		if rank, isPeer := e.ranks[old.config.WorldRanks[l.peer]]; isPeer && s.hasCarried() {
			l.all[index].Store(nil)
			e.links[transport.Collectives].links[rank].inherit(index, s)
		}
	})
	e.claimed = nil
	old.release() // Its other sockets have carried nothing, so there is nothing to wait for.
}

// dropClaim ends the claimed endpoint, if there is one. That may wait for the peers' kernels, so it runs in the background.
func (e *Endpoint) dropClaim() {
	if old := e.claimed; old != nil {
		e.claimed = nil
		e.transport.control.Go(func(context.Context) { old.end() })
	}
}
