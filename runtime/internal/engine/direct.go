package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/trace"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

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
	steering        shm.Steering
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
		e.waiter.Tally.Share(c.Bytes)
	}
	if err != nil && mine != (offer{}) {
		err = e.group.FailCall(err)
		e.group.AwaitWriters()
	}
	return ran, err
}

// needsOutputs reports whether the direct plan of a call needs the peers' Dst.
func (c *Call) needsOutputs() bool { return c.Signature.Collective() == tuning.AllReduce }

// extent is the size of a whole buffer of a call on equal blocks.
func (e *Engine) extent(c *Call, b *Buffer) int {
	if c.Cut || b.Single {
		return c.Bytes
	}
	return c.Bytes * len(e.links)
}

func (e *Engine) unpin() {
	for _, r := range e.direct.pinned {
		r.Release()
	}
	e.direct.pinned = e.direct.pinned[:0]
	clear(e.direct.inputs)
	clear(e.direct.outputs)
}

// offer is zero unless peers can use this rank's buffers, and have been sent them.
func (e *Engine) offer(c *Call) offer {
	if c.Factor != nil || c.Signature.Collective() == tuning.AllToAll && c.Dst.Base == c.Src.Base {
		return offer{}
	}
	src := e.lend(c, &c.Src)
	if src.block == 0 || !c.needsOutputs() {
		return offer{src: src}
	}
	if dst := e.lend(c, &c.Dst); dst.block != 0 {
		return offer{src, dst}
	}
	return offer{}
}

func (e *Engine) lend(c *Call, buffer *Buffer) location {
	b, offset, ok := shm.Find(buffer.Base, e.extent(c, buffer))
	if !ok {
		return location{}
	}
	e.direct.pinned = append(e.direct.pinned, b.Region)
	if e.group.Lend(b) != nil {
		return location{} // copying still works
	}
	return location{b.ID, uint64(offset)}
}

// exchange swaps offers with all peers, and reports whether none is zero.
func (e *Engine) exchange(c *Call, mine offer) (bool, error) {
	way := transport.Way{Protocol: tuning.LL}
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
		if e.direct.inputs[rank], err = e.reach(rank, o.src, e.extent(c, &c.Src)); err == nil && c.needsOutputs() {
			e.direct.outputs[rank], err = e.reach(rank, o.dst, e.extent(c, &c.Dst))
		}
		if err != nil {
			return err
		}
	}

	e.group.SetWriting(c.needsOutputs() && !e.Acknowledged)
	switch err = e.checkOwners(); {
	case err != nil:
	case e.Acknowledged && c.needsOutputs():
		err = e.pull(p, barrier, c)
	case c.needsOutputs() && !c.Stream && !e.Plain:
		err = e.runSteered(p, c)
	default:
		err = e.run(p, c, int(tuning.DirectChunk.Value()), e.checkOwners)
	}
	e.group.SetWriting(false)
	if err != nil {
		return err
	}
	// What was read counts only if its owners were still in the call after it.
	if err := e.checkOwners(); err != nil || e.Acknowledged {
		return err
	}
	return e.Signal(barrier, &c.Signature)
}

// runSteered writes each segment's results through the cache or past it, whichever has been faster.
func (e *Engine) runSteered(p *plan.Plan, c *Call) error {
	chunk := int(tuning.DirectChunk.Value())
	steer := func(bytes int) { c.Stream = e.direct.steering.Took(c.Signature.History, bytes, trace.Now) }
	steer(0)
	err := e.run(p, c, chunk, func() error {
		steer(chunk)
		return e.checkOwners()
	})
	if last := c.Bytes / len(e.links) % chunk; last == 0 {
		steer(chunk)
	} else if last >= int(tuning.PipelineChunk.Value()) {
		steer(last)
	}
	return err
}

// reach returns a peer's buffer, which stays mapped until the call ends.
func (e *Engine) reach(peer int, at location, bytes int) (unsafe.Pointer, error) {
	r, err := e.Borrow(peer, at.block, at.offset, bytes)
	if err != nil {
		return nil, err
	}
	e.direct.pinned = append(e.direct.pinned, r)
	return r.At(int(at.offset)), nil
}

// Borrow waits, within a call, for a block that the member in a seat has lent, and checks
// that it has the given bytes. The caller must release it.
func (e *Engine) Borrow(peer int, block, offset uint64, bytes int) (*shm.Region, error) {
	peer = e.group.Members()[peer]
	for turn := 0; ; turn++ {
		r, err := e.group.Borrow(peer, block)
		if err != nil {
			return nil, err
		}
		if r != nil {
			if size := uint64(r.Size()); offset >= size || uint64(bytes) > size-offset {
				r.Release()
				return nil, fault.New(errcode.Internal, "rank %d offered memory outside its block", peer).Blaming(peer)
			}
			return r, nil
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
