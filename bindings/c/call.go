//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"math"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

// call is a call that moves data, with arguments that Go can safely take.
type call struct {
	kind                 C.int
	dtype                dtype.Type
	op                   ccl.Op
	scaling              *scaling // nil for a plain op
	root, tag            int
	dst, src             buffer
	dstCounts, srcCounts []int
	receipt              *receipt // may be nil
}

// receipt carries a receive's envelope to where the caller wants it.
type receipt struct {
	ccl.Envelope
	place *C.gocclEnvelope_t
}

func (r *receipt) deliver() {
	if r != nil {
		*r.place = C.gocclEnvelope_t{C.int(r.Rank), C.int(r.Tag)}
	}
}

func (k *call) isTransfer() bool { return k.kind == C.SEND || k.kind == C.RECV }

type buffer struct {
	data  unsafe.Pointer
	count int
}

// tooMany is beyond any address space, and small enough that sums and products with ranks and sizes cannot overflow.
const tooMany = 1 << 47

func countOf(n C.size_t) int { return int(min(n, tooMany)) }

// bufferAt loads a caller's pointer only if it is needed. One that is ignored
// may be a small number, which on a Go stack would end the program.
func bufferAt(place *unsafe.Pointer, name string, count, size int) (buffer, error) {
	const firstPage = 4096
	switch address := *(*uintptr)(unsafe.Pointer(place)); {
	case count == 0:
		return buffer{}, nil
	case count >= tooMany/size || address > math.MaxUint-tooMany:
		return buffer{}, invalid("%s would reach beyond any address space", name)
	case address < firstPage:
		return buffer{}, invalid("%s is NULL, or next to it", name)
	}
	return buffer{*place, count}, nil
}

func sliceOf[T any](b buffer) []T { return unsafe.Slice((*T)(b.data), b.count) }

func countsAt(list *C.size_t, ranks int) (counts []int, total int, err error) {
	if list == nil {
		return make([]int, ranks), 0, invalid("a list of counts is NULL")
	}
	counts = make([]int, ranks)
	for i, n := range unsafe.Slice(list, ranks) {
		counts[i] = countOf(n)
		total += counts[i]
	}
	return counts, total, nil
}

func typeOf(number C.int) (dtype.Type, error) {
	if t := dtype.Type(number); C.int(t) == number && t.Size() > 0 {
		return t, nil
	}
	return 0, invalid("%d is not a data type", number)
}

// read fills k from C's arguments. What remains to be checked, ccl checks.
func (k *call) read(c *communicator, a *C.call_t) (err error) {
	k.kind, k.root, k.tag = a.kind, int(a.root), int(a.tag)
	if k.dtype, err = typeOf(a.dtype); err != nil {
		return err
	}
	if err := k.readOp(c, a.op); err != nil {
		return err
	}
	if a.from != nil {
		k.receipt = &receipt{place: a.from}
	}
	dst, src, err := k.readCounts(a, c.Rank(), c.Size())
	if err != nil {
		return err
	}
	if k.dst, err = bufferAt(&a.recv, "recvbuff", dst, k.dtype.Size()); err != nil {
		return err
	}
	k.src, err = bufferAt(&a.send, "sendbuff", src, k.dtype.Size())
	return err
}

// readCounts returns how many elements this rank's buffers have.
func (k *call) readCounts(a *C.call_t, rank, ranks int) (dst, src int, err error) {
	one, atRoot := countOf(a.count), 0
	if k.root == rank {
		atRoot = one
	}
	switch k.kind {
	case C.ALL_REDUCE:
		return one, one, nil
	case C.REDUCE:
		return atRoot, one, nil
	case C.BROADCAST:
		return one, atRoot, nil
	case C.ALL_GATHER:
		return one * ranks, one, nil
	case C.REDUCE_SCATTER:
		return one, one * ranks, nil
	case C.ALL_TO_ALL:
		return one * ranks, one * ranks, nil
	case C.GATHER:
		return atRoot * ranks, one, nil
	case C.SCATTER:
		return one, atRoot * ranks, nil
	case C.ALL_GATHER_V:
		k.dstCounts, dst, err = countsAt(a.recvcounts, ranks)
		return dst, k.dstCounts[rank], err
	case C.REDUCE_SCATTER_V:
		k.srcCounts, src, err = countsAt(a.sendcounts, ranks)
		return k.srcCounts[rank], src, err
	case C.ALL_TO_ALL_V:
		var other error
		k.dstCounts, dst, err = countsAt(a.recvcounts, ranks)
		k.srcCounts, src, other = countsAt(a.sendcounts, ranks)
		return dst, src, cmp.Or(err, other)
	case C.SEND:
		return 0, one, nil
	case C.RECV:
		return one, 0, nil
	}
	return 0, 0, nil
}

//export goCall
func goCall(t *C.thread_t, args *C.call_t) C.int {
	return answer(t, func() error {
		if args.work != nil {
			*args.work = 0
		}
		g := groupOf(t)
		c, err := communicators.get(args.comm)
		if err != nil {
			return g.spoil(err)
		}
		var k call
		if err = k.read(c, args); err == nil && g != nil && args.work != nil {
			err = errorf(errcode.InvalidUsage, "a call in a group has no work of its own: pass NULL, and end with gocclGroupEndAsync")
		}
		switch {
		case err != nil:
			return g.spoil(c.refuse(err))
		case g != nil:
			g.add(c, k)
			return nil
		case args.work != nil:
			*args.work = works.add(start(context.Background(), []batch{{c, []call{k}}}))
			return nil
		case t.check != nil && !c.waitsOnThread(k.isTransfer()):
			return run(t, []batch{{c, []call{k}}})
		}
		ctx := contextOf(t)
		defer release(ctx)
		if err = k.issue(ctx, c.Comm); err == nil {
			k.receipt.deliver()
		}
		return err
	})
}

// issue makes the call or, on the g of a record function, records it.
func (k *call) issue(ctx context.Context, c *ccl.Comm) error {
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
	}
	return errcode.Internal
}

func issue[T ccl.Element](ctx context.Context, c *ccl.Comm, k *call) error {
	dst, src := sliceOf[T](k.dst), sliceOf[T](k.src)
	if k.scaling != nil {
		return issueScaled(ctx, c, k, dst, src)
	}
	switch k.kind {
	case C.ALL_REDUCE:
		return ccl.AllReduce(ctx, c, dst, src, k.op)
	case C.REDUCE:
		return ccl.Reduce(ctx, c, dst, src, k.op, k.root)
	case C.BROADCAST:
		return ccl.BroadcastFrom(ctx, c, dst, src, k.root)
	case C.ALL_GATHER:
		return ccl.AllGather(ctx, c, dst, src)
	case C.REDUCE_SCATTER:
		return ccl.ReduceScatter(ctx, c, dst, src, k.op)
	case C.ALL_TO_ALL:
		return ccl.AllToAll(ctx, c, dst, src)
	case C.GATHER:
		return ccl.Gather(ctx, c, dst, src, k.root)
	case C.SCATTER:
		return ccl.Scatter(ctx, c, dst, src, k.root)
	case C.ALL_GATHER_V:
		return ccl.AllGatherV(ctx, c, dst, src, k.dstCounts)
	case C.REDUCE_SCATTER_V:
		return ccl.ReduceScatterV(ctx, c, dst, src, k.srcCounts, k.op)
	case C.ALL_TO_ALL_V:
		return ccl.AllToAllV(ctx, c, dst, src, k.dstCounts, k.srcCounts)
	case C.SEND:
		return ccl.SendTagged(ctx, c, src, k.root, k.tag)
	case C.RECV:
		var from *ccl.Envelope
		if k.receipt != nil {
			from = &k.receipt.Envelope
		}
		return ccl.RecvTagged(ctx, c, dst, k.root, k.tag, from)
	}
	return c.Barrier(ctx)
}
