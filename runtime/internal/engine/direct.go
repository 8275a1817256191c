package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// directChunk bounds what a rank writes to its peers between two looks at their health.
const directChunk = 1 << 20

// location is a buffer's place in its owner's blocks. Block 0 is private memory.
type location struct{ block, offset uint64 }

// offer is the message that opens a call which might run without copies.
type offer struct{ src, dst location }

const offerSize = int(unsafe.Sizeof(offer{}))

// direct is the state of a call on shared buffers.
type direct struct {
	offers          []offer
	inputs, outputs []unsafe.Pointer
	pinned          []*shm.Region // stay mapped until the call ends
}

func newDirect(ranks int) direct {
	return direct{
		offers:  make([]offer, ranks),
		inputs:  make([]unsafe.Pointer, ranks),
		outputs: make([]unsafe.Pointer, ranks),
		pinned:  make([]*shm.Region, 0, 2*ranks),
	}
}

// Direct finds out whether all ranks' buffers are shared, and if so runs p on
// them and then barrier. All ranks get the same answer. If this rank offered its
// buffers, an error fails the group, and Direct waits for peers to let go of them.
func (e *Engine) Direct(p, barrier *plan.Plan, c *Call) (ran bool, err error) {
	defer e.unpin()
	mine := e.offer(c)
	if ran, err = e.exchange(c, mine); ran {
		err = e.runDirect(p, barrier, c)
	}
	if err != nil && mine != (offer{}) {
		err = e.group.FailCall(err)
		e.group.AwaitWriters()
	}
	return ran, err
}

func (e *Engine) unpin() {
	for _, r := range e.direct.pinned {
		r.Release()
	}
	e.direct.pinned = e.direct.pinned[:0]
	clear(e.direct.inputs)
	clear(e.direct.outputs)
}

// offer is zero unless both buffers are shared and every peer has been sent them.
func (e *Engine) offer(c *Call) offer {
	var blocks [2]shm.Block
	var locations [2]location
	for i, p := range [2]unsafe.Pointer{c.Src, c.Dst} {
		b, offset, ok := shm.Find(p, c.Count*c.Size)
		if !ok {
			return offer{}
		}
		e.direct.pinned = append(e.direct.pinned, b.Region)
		blocks[i], locations[i] = b, location{b.ID, uint64(offset)}
	}
	if !e.group.Lend(blocks[0]) || !e.group.Lend(blocks[1]) {
		return offer{}
	}
	return offer{locations[0], locations[1]}
}

// exchange swaps offers with all peers, and reports whether none is zero.
func (e *Engine) exchange(c *Call, mine offer) (bool, error) {
	way := shm.Way{Protocol: tuning.LL}
	e.direct.offers[e.rank] = mine
	for _, l := range e.peers {
		if err := l.Put(&c.Signature, way, unsafe.Pointer(&e.direct.offers[e.rank]), offerSize); err != nil {
			return false, err
		}
	}
	all := true
	for rank, l := range e.links {
		if l != nil {
			p, err := l.Peek(&c.Signature, way, offerSize)
			if err != nil {
				return false, err
			}
			e.direct.offers[rank] = *(*offer)(p)
			l.Release(way)
		}
		all = all && e.direct.offers[rank] != offer{}
	}
	return all, nil
}

func (e *Engine) runDirect(p, barrier *plan.Plan, c *Call) (err error) {
	for rank, o := range e.direct.offers {
		if rank == e.rank {
			continue
		}
		if e.direct.inputs[rank], err = e.reach(rank, o.src, c); err != nil {
			return err
		}
		if e.direct.outputs[rank], err = e.reach(rank, o.dst, c); err != nil {
			return err
		}
	}

	e.group.SetWriting(true)
	if err = e.checkOwners(); err == nil {
		err = e.run(p, c, directChunk, e.checkOwners)
	}
	e.group.SetWriting(false)
	if err != nil {
		return err
	}
	// What was read counts only if its owners were still in the call after it.
	if err := e.checkOwners(); err != nil {
		return err
	}
	return e.Run(barrier, &Call{Signature: c.Signature, Protocol: tuning.LL})
}

// reach waits for a peer's block to be mapped, and returns the buffer in it.
func (e *Engine) reach(peer int, at location, c *Call) (unsafe.Pointer, error) {
	for turn := 0; ; turn++ {
		r, err := e.group.Borrow(peer, at.block)
		if err != nil {
			return nil, err
		}
		if r != nil {
			e.direct.pinned = append(e.direct.pinned, r)
			if size := uint64(r.Size()); at.offset >= size || uint64(c.Count*c.Size) > size-at.offset {
				return nil, fault.New(errcode.Internal, "%s: rank %d offered a buffer outside its block", c.Signature.Name(), peer).Blaming(peer)
			}
			return r.At(int(at.offset)), nil
		}
		if err := e.waiter.Pause(peer, turn); err != nil {
			return nil, err
		}
	}
}

// checkOwners returns an error if any rank has taken its buffers back.
func (e *Engine) checkOwners() error {
	rank := e.group.Withdrawn()
	if rank < 0 {
		return e.group.Poll()
	}
	// Its reason is on the way, and it is waiting for this rank to stop.
	e.group.SetWriting(false)
	for turn := 0; ; turn++ {
		if err := e.waiter.Pause(rank, turn); err != nil {
			return err
		}
	}
}
