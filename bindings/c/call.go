//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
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

// bufferAt loads a caller's pointer only if the call uses it. A caller may pass any value for a buffer
// that is ignored, and Go's runtime ends the program if it finds a small number in a pointer on a stack.
func bufferAt(place *unsafe.Pointer, name string, count, size int) (buffer, error) {
	const firstPage = 4096
	address := *(*uintptr)(unsafe.Pointer(place))
	switch {
	case count == 0:
		return buffer{}, nil
	case count >= maxCount/max(size, 1) || address > math.MaxUint-maxCount:
		return buffer{}, invalid("%s would reach beyond any address space", name)
	case address < firstPage:
		return buffer{}, invalid("%s is NULL, or points into the first page of memory", name)
	}
	return buffer{*place, count}, nil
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

// read fills k from C's arguments. It checks only what Go's types cannot express, and leaves the rest to ccl.
func (k *call) read(c *communicator, a *C.call_t) (err error) {
	k.collective, k.vVariant = tuning.Collective(a.collective), a.blocks == C.V_VARIANT
	k.root, k.tag = int(a.root), int(a.tag)
	if k.dtype, k.structType, err = typeOf(a.dtype); err != nil {
		return err
	}
	if a.blocks == C.SEPARATE_BLOCKS {
		return k.readBlocks(c, a)
	}
	if err := k.readOp(c, a.op); err != nil {
		return err
	}
	if k.structType != nil && k.collective.Reduces() && k.function == nil {
		return invalid("%v is a struct, which only an op from gocclRedOpCreate can reduce", k.structType)
	}
	dst, src, err := k.readCounts(a, c.Rank(), c.Size())
	if err != nil {
		return err
	}
	if k.dst, err = bufferAt(&a.recv, "recvbuff", dst, k.elementSize()); err != nil {
		return err
	}
	k.src, err = bufferAt(&a.send, "sendbuff", src, k.elementSize())
	return err
}

// readCounts returns how many elements this rank's buffers have.
func (k *call) readCounts(a *C.call_t, rank, ranks int) (dst, src int, err error) {
	if k.kinds() != collectives {
		dst, src = k.readMessage(a)
		return dst, src, nil
	}
	atRoot := k.root == rank
	dstBlocks, srcBlocks := k.collective.DstBlocks(atRoot), k.collective.SrcBlocks(atRoot)
	if !k.vVariant {
		count := countOf(a.count)
		return dstBlocks.Elements(count, ranks), srcBlocks.Elements(count, ranks), nil
	}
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

// goCall makes, starts or records any call that moves data.
//
//export goCall
func goCall(t *C.thread_t, args *C.call_t) C.int {
	return serve(t, func() error {
		if args.work != nil {
			*args.work = 0
		}
		g := groupOf(t)
		c, err := communicators.get(args.comm)
		if err != nil {
			return g.fail(err)
		}
		var k call
		err = k.read(c, args)
		if err == nil && g != nil && args.work != nil {
			err = errorf(errcode.InvalidUsage, "a call in a group has no work of its own: pass NULL, and end with gocclGroupEndAsync")
		}
		switch {
		case err != nil:
			return g.fail(c.refuse(err))
		case g != nil:
			g.add(c, &k)
			return nil
		case args.work != nil:
			*args.work = start(context.Background(), []batch{{c, []call{k}}}).publish(t)
			return nil
		case !c.canWaitDirectly(t, k.kinds()):
			return run(t, []batch{{c, []call{k}}})
		}
		ctx := contextOf(t, k.kinds())
		defer release(ctx)
		if k.kinds()&sends != 0 {
			c.sending.Add(1)
			defer c.sending.Add(-1)
		}
		err = k.issue(ctx, c.Comm)
		k.output.deliver()
		return err
	})
}

// issue makes the call on c. If c is the argument of a record function, that records it.
func (k *call) issue(ctx context.Context, c *ccl.Comm) error {
	if k.blocks != nil {
		return foreign.OnBlocks(ctx, c, k.blocks)
	}
	if k.structType != nil {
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
	if k.scaling != nil {
		return issueScaled(ctx, c, k, dst, src)
	}
	if k.function != nil || !k.collective.Reduces() {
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

// issueOnAnyType makes a call that only moves data, or reduces by the program's function.
func issueOnAnyType[T any](ctx context.Context, c *ccl.Comm, k *call, dst, src []T) error {
	if k.function != nil {
		return issueByFunction(ctx, c, k, dst, src)
	}
	switch k.collective { //nolint:exhaustive // The others reduce, and a split has an entry point of its own.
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
	case tuning.Barrier:
		return c.Barrier(ctx)
	case tuning.Send, tuning.Recv:
		return issueMessage(ctx, c, k, dst, src)
	}
	return errcode.Internal
}
