package device

import (
	"math"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// argsOf describes a call among so many ranks as package call does. The buffers have their
// lengths but no Data, because a Go pointer must not hold an address on a device.
func argsOf(c *native.Call, ranks int) call.Args {
	args := call.Args{Collective: c.Collective, Type: c.Type, Op: c.Op, Root: c.Root, Peer: c.Root}
	args.Dst.Count = max(c.Count, c.Collective.DstBlocks(true).Elements(c.Count, ranks))
	args.Src.Count = max(c.Count, c.Collective.SrcBlocks(true).Elements(c.Count, ranks))
	return args
}

// check returns what is wrong with a call, as far as one rank can tell. Besides the checks of
// any call, it makes those that a slice would have made needless: of type, length and address.
func check(c *native.Call, rank, ranks int) *fault.Error {
	switch {
	case c.Type.Size() == 0:
		return call.Invalid("%v is not an element type", c.Type)
	case c.Count < 0 || c.Count > math.MaxInt/2/ranks/c.Type.Size():
		return call.Invalid("the count is %d, which is negative or too large", c.Count)
	case c.Collective == tuning.Recv && c.Root == call.AnySource:
		return call.Invalid("the peer is AnySource, which a receive on a device does not take")
	case c.Collective.IsPointToPoint() && c.Root == call.NoPeer:
		return call.Invalid("the peer is NoPeer, which a call on a device does not take: leave the call out")
	}
	args := argsOf(c, ranks)
	read, written := args.Accesses(rank, c.Dst, c.Src)
	if read.Len() > 0 && c.Src == 0 || written.Len() > 0 && c.Dst == 0 {
		return call.Invalid("a buffer's address is 0")
	}
	return args.CheckAt(rank, ranks, c.Dst, c.Src)
}

// checkOverlaps refuses a group in which one call writes memory that another reads or writes.
// Unlike on the host, that holds for two collectives too, since a vendor may run them side by side.
func (c *communicator) checkOverlaps() *fault.Error {
	const ordered = false
	c.overlaps.Reset()
	for i := range c.calls {
		args := argsOf(&c.calls[i], c.owner.Size)
		read, written := args.Accesses(c.owner.Rank, c.calls[i].Dst, c.calls[i].Src)
		c.overlaps.Add(i, read, written, ordered)
	}
	writer, other, found := c.overlaps.Find()
	if !found {
		return nil
	}
	return call.Invalid("the buffer that call %d (%v) writes overlaps a buffer of call %d (%v)",
		writer+1, c.calls[writer].Collective, other+1, c.calls[other].Collective)
}
