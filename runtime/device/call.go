package device

import (
	"errors"
	"math"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// AllReduce combines all ranks' src, of count elements, into every rank's dst. The two
// are one buffer or do not overlap. Rounding and overflow are the vendor's, except that Avg
// of integers is never the vendor's: on CUDA it is staged, and elsewhere it is unsupported.
func (c *Comm) AllReduce(dst, src Address, count int, t dtype.Type, op ccl.Op, s Stream) error {
	return c.do(native.Call{Collective: tuning.AllReduce, Type: t, Op: op}, dst, src, count, s)
}

// Reduce is AllReduce with a result on root only. Other ranks' dst is ignored and may be 0.
func (c *Comm) Reduce(dst, src Address, count int, t dtype.Type, op ccl.Op, root int, s Stream) error {
	return c.do(native.Call{Collective: tuning.Reduce, Type: t, Op: op, Root: root}, dst, src, count, s)
}

// Broadcast copies root's buf to every other rank's.
func (c *Comm) Broadcast(buf Address, count int, t dtype.Type, root int, s Stream) error {
	return c.do(native.Call{Collective: tuning.Broadcast, Type: t, Root: root}, buf, buf, count, s)
}

// AllGather leaves all ranks' src, of count elements each, in every rank's dst, in rank
// order. src may be the rank's own block of dst.
func (c *Comm) AllGather(dst, src Address, count int, t dtype.Type, s Stream) error {
	return c.do(native.Call{Collective: tuning.AllGather, Type: t}, dst, src, count, s)
}

// ReduceScatter combines all ranks' src, which has a block of count elements for each
// rank, and leaves block i in the dst of rank i. dst may be the rank's own block of src.
func (c *Comm) ReduceScatter(dst, src Address, count int, t dtype.Type, op ccl.Op, s Stream) error {
	return c.do(native.Call{Collective: tuning.ReduceScatter, Type: t, Op: op}, dst, src, count, s)
}

// Send sends buf to peer. It may hold up its stream, or its caller, until peer receives, so
// calls that wait for each other belong in one Group.
func (c *Comm) Send(buf Address, count int, t dtype.Type, peer int, s Stream) error {
	return c.do(native.Call{Collective: tuning.Send, Type: t, Root: peer}, buf, buf, count, s)
}

// Recv fills buf with the next message from peer, which must have its type and count.
func (c *Comm) Recv(buf Address, count int, t dtype.Type, peer int, s Stream) error {
	return c.do(native.Call{Collective: tuning.Recv, Type: t, Root: peer}, buf, buf, count, s)
}

func (c *Comm) do(call native.Call, dst, src Address, count int, s Stream) error {
	call.Dst, call.Src, call.Count, call.Stream = uintptr(dst), uintptr(src), count, uintptr(s)
	if c.exists() && c.group != nil {
		return public(c.group.add(c.communicator, call), "")
	}
	name := call.Collective.String()
	if err := c.acquire(); err != nil {
		return public(err, name)
	}
	defer c.release()
	c.single[0] = call
	if err := c.admit(c.single[:]); err != nil {
		return public(err, "")
	}
	return public(c.carrier.issue(c.single[:], name), "")
}

// admit checks the last of the calls.
func (c *communicator) admit(calls []native.Call) *fault.Error {
	call := &calls[len(calls)-1]
	if err := c.sentry.vigil.AsyncError(); err != nil {
		return err
	}
	if err := check(call, c.host.Rank(), c.host.Size()); err != nil {
		return c.sentry.refuse(err, call.Collective.String())
	}
	if err := c.device.CheckStream(call.Stream); err != nil && call.Count > 0 {
		return c.sentry.refuse(err, call.Collective.String())
	}
	if err := c.carrier.admit(calls); err != nil {
		return err.In("%v", call.Collective)
	}
	return nil
}

// span is the bytes that a rank reads or writes, and where they lie in the call's larger buffer.
type span struct {
	used          bool
	offset, bytes int
}

func spans(call *native.Call, rank, size int) (dst, src span) {
	block := call.Count * call.Type.Size()
	atRoot := rank == call.Root
	dstBlocks, srcBlocks := call.Collective.DstBlocks(atRoot), call.Collective.SrcBlocks(atRoot)
	spanOf := func(blocks, other tuning.Blocks) span {
		s := span{used: blocks != tuning.NoBlock, bytes: block}
		switch {
		case blocks == tuning.BlockPerRank:
			s.bytes = size * block
		case other == tuning.BlockPerRank:
			s.offset = rank * block
		}
		return s
	}
	dst, src = spanOf(dstBlocks, srcBlocks), spanOf(srcBlocks, dstBlocks)
	if call.Collective == tuning.Broadcast && atRoot {
		dst.used = false // The call has one buffer, which the root only reads.
	}
	return dst, src
}

// check returns what is wrong with a call, as far as one rank can tell.
func check(call *native.Call, rank, size int) *fault.Error {
	switch {
	case call.Type.Size() == 0:
		return invalid("%v is not an element type", call.Type)
	case call.Collective.Reduces() && !call.Op.Accepts(call.Type):
		return invalid("%v is not an op for %v", call.Op, call.Type)
	case call.Count < 0 || call.Count > math.MaxInt/2/size/call.Type.Size():
		return invalid("the count is %d", call.Count)
	case (call.Root < 0 || call.Root >= size) && call.IsTransfer():
		return invalid("the peer is %d, not between 0 and %d", call.Root, size-1)
	case call.Root < 0 || call.Root >= size:
		return invalid("the root is %d, not between 0 and %d", call.Root, size-1)
	case call.Count == 0:
		return nil
	}
	dst, src := spans(call, rank, size)
	switch {
	case dst.used && call.Dst == 0, src.used && call.Src == 0:
		return invalid("a buffer's address is 0")
	case !dst.used, !src.used, call.Dst-uintptr(dst.offset) == call.Src-uintptr(src.offset):
	case call.Dst < call.Src+uintptr(src.bytes) && call.Src < call.Dst+uintptr(dst.bytes):
		return invalid("dst overlaps src without being the same buffer, or the rank's own block")
	}
	return nil
}

// group is the calls that a record function has made.
type group struct {
	mu      sync.Mutex
	calls   []native.Call
	refusal *fault.Error // the first
	over    bool
}

var errRecorded = fault.New(errcode.InvalidUsage, "the record function that this g was given to has returned")

var errUnfinished = errors.New("it did not return")

func (g *group) add(c *communicator, call native.Call) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over {
		return errRecorded
	}
	if g.refusal == nil {
		g.calls = append(g.calls, call)
		if g.refusal = c.admit(g.calls); g.refusal == nil {
			return nil
		}
	}
	return g.refusal
}

// settle takes the end of a record function, and returns why no call may be made.
func (g *group) settle(c *communicator, cause error, outermost bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over {
		return errRecorded
	}
	if g.over = outermost; g.refusal == nil && cause != nil {
		rank := c.host.Rank()
		g.refusal = c.sentry.vigil.Fail(fault.New(errcode.Aborted, "the record function of rank %d failed: %w", rank, cause).Blaming(rank))
	}
	if g.refusal == nil {
		return nil
	}
	return g.refusal
}

// Group runs record at once, and then makes together the calls that it has made on g. They
// progress side by side, so a buffer that one writes may overlap no buffer of another:
// that is a bad argument. g is dead once record returns.
// If a call is refused or record fails, no call is made. The latter fails the communicator.
// On the g of a record function, Group adds to that group.
func (c *Comm) Group(record func(g *Comm) error) error {
	const name = "group"
	if record == nil {
		record = func(*Comm) error { return invalid("it is nil") }
	}
	if c.exists() && c.group != nil {
		return public(c.group.settle(c.communicator, record(c), false), "")
	}
	if err := c.acquire(); err != nil {
		return public(err, name)
	}
	defer c.release()
	g := new(group)
	// If record panics, the other ranks must not wait for its calls. Otherwise this does nothing.
	defer func() { _ = g.settle(c.communicator, errUnfinished, true) }()
	if err := g.settle(c.communicator, record(&Comm{c.communicator, g}), true); err != nil {
		return public(err, "")
	}
	if err := checkOverlap(g.calls, c.host.Rank(), c.host.Size()); err != nil {
		return public(c.sentry.refuse(err, name), "")
	}
	return public(c.carrier.issue(g.calls, name), "")
}
