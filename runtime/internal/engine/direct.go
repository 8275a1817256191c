package engine

import (
	"errors"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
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
	output          *shm.Region   // the one of those that holds Dst, if peers may write there
	// attached has the blocks that all ranks are known to have mapped. It is the same on all ranks.
	attached map[rankBlock]bool
	steering memops.AdaptiveStores
}

type rankBlock struct {
	rank  int
	block uint64
}

// mostAttached bounds the blocks that are remembered, since a rank does not learn here which have been freed.
const mostAttached = 4096

func newDirect(ranks int) direct {
	return direct{
		offers:   make([]offer, ranks),
		inputs:   make([]unsafe.Pointer, ranks),
		outputs:  make([]unsafe.Pointer, ranks),
		pinned:   make([]*shm.Region, 0, 2*ranks),
		attached: map[rankBlock]bool{},
	}
}

// Direct finds out whether all ranks' buffers are shared, and if so runs p on
// them and then barrier. All ranks get the same answer. If this rank offered its
// buffers, an error fails the group, and no peer writes them once Direct has returned.
func (e *Engine) Direct(p, barrier *plan.Plan, c *Call) (ran bool, err error) {
	defer e.unpin()
	mine := e.offer(c)
	ran, err = e.exchange(c, mine)
	if ran {
		ran, err = e.attach(c)
	}
	if ran {
		err = e.runDirect(p, barrier, c)
		e.waiter.Tally.AddSHMBytes(c.Bytes)
	}
	if err == nil && ran && c.needsOutputs() && !e.direct.output.IsShared(c.Dst.Base, c.Bytes) {
		err = fault.New(errcode.Aborted, "dst shares a page with that of another communicator's call, which has failed").
			InCall(c.Signature.Name()).Blaming(e.group.Members()[e.rank])
	}
	if err != nil && mine != (offer{}) {
		err = e.group.FailCall(err)
		e.takeBack(c)
	}
	return ran, err
}

// takeBack makes sure that no peer writes Dst any more. One that is stopped in the
// middle of a write would go on when it wakes, so the pages are then taken from it.
func (e *Engine) takeBack(c *Call) {
	if e.group.AwaitWriters() || !c.needsOutputs() || e.direct.output.Unshare(c.Dst.Base, c.Bytes) == nil {
		return
	}
	for !e.group.AwaitWriters() {
		continue // only waiting is safe now
	}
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
	e.direct.pinned, e.direct.output = e.direct.pinned[:0], nil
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
		e.direct.output = e.direct.pinned[len(e.direct.pinned)-1]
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
	way := transport.Mode{Protocol: tuning.LL}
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

// attach maps the peers' buffers, and reports whether all ranks have done so. A rank that
// is short of descriptors or address space cannot, and the call then copies instead.
func (e *Engine) attach(c *Call) (all bool, err error) {
	d := &e.direct
	var unmapped error
	known := true
	for rank, o := range d.offers {
		known = known && d.attached[rankBlock{rank, o.src.block}] && d.attached[rankBlock{rank, o.dst.block}]
		if rank == e.rank {
			continue
		}
		d.inputs[rank], err = e.reach(rank, o.src, e.extent(c, &c.Src))
		if err == nil && c.needsOutputs() {
			d.outputs[rank], err = e.reach(rank, o.dst, e.extent(c, &c.Dst))
		}
		if errors.Is(err, membership.ErrNotAttached) {
			unmapped = err
		} else if err != nil {
			return false, err
		}
	}
	if known {
		return unmapped == nil, unmapped
	}

	// The ranks repeat their offers, and one that could not map a buffer withdraws its own.
	mine := d.offers[e.rank]
	if unmapped != nil {
		mine = offer{}
	}
	if all, err = e.exchange(c, mine); !all {
		return false, err
	}
	if len(d.attached) > mostAttached {
		clear(d.attached)
	}
	for rank, o := range d.offers {
		d.attached[rankBlock{rank, o.src.block}], d.attached[rankBlock{rank, o.dst.block}] = true, true
	}
	return true, nil
}

func (e *Engine) runDirect(p, barrier *plan.Plan, c *Call) (err error) {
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
	steer := func(bytes int) { c.Stream = e.direct.steering.Record(c.Signature.History, bytes, observe.Now) }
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
