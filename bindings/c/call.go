//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
	"math/bits"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/foreign"
)

// call is a call that moves data, with arguments that Go can safely take.
type call struct {
	collective           tuning.Collective
	vVariant             bool
	dtype                dtype.Type
	op                   ccl.Op
	structType           *foreign.Type // nil unless the elements are structs, and dtype is then uint8
	scaling              *scaling      // nil unless the op is a PreMulSum
	function             *function     // nil unless the op is from gocclRedOpCreate
	root, tag            int
	dst, src             buffer
	dstCounts, srcCounts []int
	blocks               *foreign.BlockCall // nil unless the blocks are separate, and it then stands for the buffers and counts
	form                 C.int              // of a send or a receive
	recvPeer, recvTag    int                // of a SendRecv, whose send has root and tag
	output               *messageOutput     // nil unless the caller has asked for it
}

type buffer struct {
	data  unsafe.Pointer
	count int
}

// maxCount is beyond any address space, and small enough that sums and products with ranks and sizes cannot overflow.
const maxCount = 1 << 47

func countOf(n C.size_t) int { return int(min(n, maxCount)) }

// firstPage is the size of the first page of memory.
const firstPage = 4096

func addressAt(place *unsafe.Pointer) uintptr { return *(*uintptr)(unsafe.Pointer(place)) }

// load sets a zero buffer, and reports whether Go can take it. It loads a caller's pointer only if the call uses it. A caller may
// pass any value for a buffer that is ignored, and Go's runtime ends the program if it finds a small number in a pointer on a stack.
func (b *buffer) load(place *unsafe.Pointer, count, size int) bool {
	if count == 0 {
		return true
	}
	address := addressAt(place)
	if address < firstPage || isBeyondMemory(address, count, size) {
		return false
	}
	*b = buffer{*place, count}
	return true
}

func isBeyondMemory(address uintptr, count, size int) bool {
	high, bytes := bits.Mul64(uint64(count), uint64(size))
	return high != 0 || bytes|uint64(count) >= maxCount || address > math.MaxUint-maxCount
}

// bufferError says why load has refused a buffer.
func bufferError(place *unsafe.Pointer, name string, count, size int) error {
	if isBeyondMemory(addressAt(place), count, size) {
		return invalid("%s would reach beyond any address space", name)
	}
	return invalid("%s is NULL, or points into the first page of memory", name)
}

// bufferAt is load with an error, which prints name for the buffer.
func bufferAt(place *unsafe.Pointer, name string, count, size int) (b buffer, err error) {
	if !b.load(place, count, size) {
		err = bufferError(place, name, count, size)
	}
	return b, err
}

func sliceOf[T any](b buffer) []T { return unsafe.Slice((*T)(b.data), b.count) }

func countsAt(list *C.size_t, ranks int) (counts []int, total int, err error) {
	if list == nil {
		return nil, 0, invalid("a list of counts is NULL")
	}
	counts = make([]int, ranks)
	for i, n := range unsafe.Slice(list, ranks) {
		counts[i] = countOf(n)
		total += counts[i]
	}
	return counts, total, nil
}

// read fills a zero call from C's arguments. It checks only what Go's types cannot express, and leaves the rest to ccl.
// It tests for the spec's types and ops itself, which saves two calls.
func (k *call) read(c *communicator, a *C.call_t) (err error) {
	k.collective, k.vVariant = tuning.Collective(a.collective), a.blocks == C.V_VARIANT
	k.root, k.tag = int(a.root), int(a.tag)
	if isSpecType(a.dtype) {
		k.dtype = dtype.Type(a.dtype)
	} else if k.dtype, k.structType, err = typeOf(a.dtype); err != nil {
		return err
	}
	if a.blocks == C.SEPARATE_BLOCKS {
		return k.readBlocks(c, a)
	}
	if isSpecOp(a.op) {
		k.op = ccl.Op(a.op)
	} else if err := k.readOp(c, a.op); err != nil {
		return err
	}
	if k.structType != nil && k.collective.Reduces() && k.function == nil {
		return invalid("%v is a struct, which only an op from gocclRedOpCreate can reduce", k.structType)
	}
	var dst, src int // These are the numbers of elements in this rank's buffers.
	switch {
	case k.collective == tuning.Barrier:
		return nil
	case k.isMessage():
		dst, src = k.readMessage(a)
	case k.vVariant:
		if dst, src, err = k.readCounts(a, c.Rank(), c.Size()); err != nil {
			return err
		}
	default:
		count, ranks, atRoot := countOf(a.count), c.Size(), k.root == c.Rank()
		dst = k.collective.DstBlocks(atRoot).Elements(count, ranks)
		src = k.collective.SrcBlocks(atRoot).Elements(count, ranks)
	}
	size := k.elementSize()
	if !k.dst.load(&a.recv, dst, size) {
		return bufferError(&a.recv, "recvbuff", dst, size)
	}
	if !k.src.load(&a.send, src, size) {
		return bufferError(&a.send, "sendbuff", src, size)
	}
	return nil
}

// readCounts reads a v-variant's lists of counts, and returns how many elements this rank's buffers have.
func (k *call) readCounts(a *C.call_t, rank, ranks int) (dst, src int, err error) {
	atRoot := k.root == rank
	dstBlocks, srcBlocks := k.collective.DstBlocks(atRoot), k.collective.SrcBlocks(atRoot)
	if dstBlocks == tuning.BlockPerRank {
		if k.dstCounts, dst, err = countsAt(a.recvcounts, ranks); err != nil {
			return 0, 0, err
		}
	}
	if srcBlocks == tuning.BlockPerRank {
		if k.srcCounts, src, err = countsAt(a.sendcounts, ranks); err != nil {
			return 0, 0, err
		}
	}
	// A buffer of one block is as long as this rank's block of the other buffer, which only a root may have.
	own := func(counts []int) int {
		if k.collective.HasRoot() {
			return countOf(a.count)
		}
		return counts[rank]
	}
	if dstBlocks == tuning.OneBlock {
		dst = own(k.srcCounts)
	}
	if srcBlocks == tuning.OneBlock {
		src = own(k.dstCounts)
	}
	return dst, src, nil
}

// goCall makes or starts any call that moves data, outside a group. It does the work of serve itself, which saves two nested calls.
//
//export goCall
func goCall(t *C.thread_t, args *C.call_t) (result C.int) {
	returned := false
	defer func() {
		if !returned {
			result = report(t, panicError(recover()))
		}
	}()
	if args.work != nil {
		*args.work = 0
	}
	var k call
	var err error
	c := communicators.find(args.comm)
	if c == nil {
		err = communicators.notFound(args.comm)
	} else {
		err = k.read(c, args)
	}
	switch {
	case err != nil:
		err = c.refuse(err)
	case args.work != nil:
		*args.work = startCall(t, c, &k)
	case t.check == nil && c.device == nil && !servesPython.Load():
		// Such a call needs nothing that runCall adds.
		err = k.issue(context.Background(), c.Comm)
		k.output.deliver()
	default:
		err = runCall(t, c, &k)
	}
	returned = true
	return resultOf(t, err)
}

// runCall makes a blocking call.
func runCall(t *C.thread_t, c *communicator, k *call) error {
	kinds := k.kinds()
	if !c.canWaitDirectly(t, kinds) {
		return run(t, []batch{{c, []call{*k}}})
	}
	ctx := contextOf(t, kinds)
	defer release(ctx)
	if kinds&sends != 0 {
		c.sending.Add(1)
		defer c.sending.Add(-1)
	}
	err := k.issue(ctx, c.Comm)
	k.output.deliver()
	return err
}

// issue makes the call on c. If c is the argument of a record function, that records it.
func (k *call) issue(ctx context.Context, c *ccl.Comm) error {
	switch {
	case k.collective == tuning.Barrier:
		return c.Barrier(ctx)
	case k.blocks != nil:
		return foreign.OnBlocks(ctx, c, k.blocks)
	case k.structType != nil:
		return issueOnStructs(ctx, c, k)
	}
	switch k.dtype {
	case dtype.I8:
		return issue[int8](ctx, c, k)
	case dtype.U8:
		return issue[uint8](ctx, c, k)
	case dtype.I16:
		return issue[int16](ctx, c, k)
	case dtype.U16:
		return issue[uint16](ctx, c, k)
	case dtype.I32:
		return issue[int32](ctx, c, k)
	case dtype.U32:
		return issue[uint32](ctx, c, k)
	case dtype.I64:
		return issue[int64](ctx, c, k)
	case dtype.U64:
		return issue[uint64](ctx, c, k)
	case dtype.F16:
		return issue[ccl.Float16](ctx, c, k)
	case dtype.F32:
		return issue[float32](ctx, c, k)
	case dtype.F64:
		return issue[float64](ctx, c, k)
	case dtype.BF16:
		return issue[ccl.BFloat16](ctx, c, k)
	case dtype.F8E4M3:
		return issue[ccl.Float8E4M3](ctx, c, k)
	case dtype.F8E5M2:
		return issue[ccl.Float8E5M2](ctx, c, k)
	case dtype.Bool:
		return issue[bool](ctx, c, k)
	case dtype.C64:
		return issue[complex64](ctx, c, k)
	case dtype.C128:
		return issue[complex128](ctx, c, k)
	}
	return errcode.Internal
}

func issue[T ccl.Reducible](ctx context.Context, c *ccl.Comm, k *call) error {
	dst, src := sliceOf[T](k.dst), sliceOf[T](k.src)
	switch {
	case k.isMessage():
		return issueMessage(ctx, c, k, dst, src)
	case k.scaling != nil:
		return issueScaled(ctx, c, k, dst, src)
	case k.function != nil || !k.collective.Reduces():
		return issueOnAnyType(ctx, c, k, dst, src)
	}
	switch k.collective { //nolint:exhaustive // The others do not reduce.
	case tuning.AllReduce:
		return ccl.AllReduce(ctx, c, dst, src, k.op)
	case tuning.Reduce:
		return ccl.Reduce(ctx, c, dst, src, k.op, k.root)
	case tuning.ReduceScatter:
		if k.vVariant {
			return ccl.ReduceScatterV(ctx, c, dst, src, k.srcCounts, k.op)
		}
		return ccl.ReduceScatter(ctx, c, dst, src, k.op)
	case tuning.Scan:
		return ccl.Scan(ctx, c, dst, src, k.op)
	case tuning.ExclusiveScan:
		return ccl.ExclusiveScan(ctx, c, dst, src, k.op)
	}
	return errcode.Internal
}

// issueOnAnyType makes a collective that only moves data, or reduces by the program's function.
func issueOnAnyType[T any](ctx context.Context, c *ccl.Comm, k *call, dst, src []T) error {
	if k.function != nil {
		return issueByFunction(ctx, c, k, dst, src)
	}
	switch k.collective { //nolint:exhaustive // The others reduce, have no buffers, or are messages.
	case tuning.Broadcast:
		return ccl.BroadcastFrom(ctx, c, dst, src, k.root)
	case tuning.AllGather:
		if k.vVariant {
			return ccl.AllGatherV(ctx, c, dst, src, k.dstCounts)
		}
		return ccl.AllGather(ctx, c, dst, src)
	case tuning.AllToAll:
		if k.vVariant {
			return ccl.AllToAllV(ctx, c, dst, src, k.dstCounts, k.srcCounts)
		}
		return ccl.AllToAll(ctx, c, dst, src)
	case tuning.Gather:
		if k.vVariant {
			return ccl.GatherV(ctx, c, dst, src, k.dstCounts, k.root)
		}
		return ccl.Gather(ctx, c, dst, src, k.root)
	case tuning.Scatter:
		if k.vVariant {
			return ccl.ScatterV(ctx, c, dst, src, k.srcCounts, k.root)
		}
		return ccl.Scatter(ctx, c, dst, src, k.root)
	}
	return errcode.Internal
}
