package engine

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// address resolves an operand in the current pass.
func (e *Engine) address(o *operand) unsafe.Pointer {
	return unsafe.Add(e.registers[o.register], o.offset+e.shift&o.shiftMask)
}

// execute is the executor. It goes on with the current pass of a run, and reports whether it has reached the end of that pass.
// If not, e.polling says why.
func (e *Engine) execute(r *run) (ended bool) {
	for ; e.next < len(r.operations); e.next++ {
		op := &r.operations[e.next]
		switch op.opcode {
		case opSend:
			sent, err := op.link.Send(&e.signature, op.mode, e.address(&op.src), op.bytes)
			if !sent && !e.retry(op, err) {
				return false
			}
		case opReserve:
			message, err := op.link.Reserve(op.mode)
			e.registers[op.dst.register] = message
			if message == nil && !e.retry(op, err) {
				return false
			}
		case opReceive:
			received, err := op.link.(transport.InPlaceReceiver).Receive(&e.signature, e.address(&op.dst), op.bytes)
			if !received && !e.retry(op, err) {
				return false
			}
		case opPeek:
			message := e.peek(op)
			if message == nil {
				return false
			}
			e.registers[op.dst.register] = message
		case opTake:
			message := e.peek(op)
			if message == nil {
				return false
			}
			if op.bytes > 0 {
				e.compute.leader.Copy(memops.Copy, e.address(&op.dst), message, op.bytes)
			}
			op.link.Release(op.mode)
		case opTakeReduce:
			// The arguments are set while the message is on its way.
			e.setKernelArgs(op, r.operands[op.kernel.first:])
			message := e.peek(op)
			if message == nil {
				return false
			}
			e.compute.addresses[op.kernel.source] = uintptr(message)
			e.compute.run(e.compute.reduce, op.bytes)
			op.link.Release(op.mode)
		case opCommit:
			op.link.Commit(&e.signature, op.mode, op.bytes)
		case opRelease:
			op.link.Release(op.mode)
		case opPrefetchData:
			op.link.(transport.Prefetcher).PrefetchData(op.bytes)
		case opSignBlock:
			shape := &e.program.shape
			e.signature.Data = plan.DataWord(op.bytes/shape.Type.Size(), shape.Type, shape.Op)
		case opCopy:
			// In place, the data is there already.
			if dst, src := e.address(&op.dst), e.address(&op.src); dst != src {
				e.compute.leader.Copy(memops.Copy, dst, src, op.bytes)
			}
		case opCopyKernel, opFusedCopy, opReduce, opSum, opScaledSum, opWeighMeans:
			operands := r.operands[op.kernel.first:]
			e.setKernelArgs(op, operands)
			e.compute.runKernel(op, operands)
		case opWeighInputs:
			e.setKernelArgs(op, r.operands[op.kernel.first:])
			e.compute.weighInputs(e.registers[regFactors], op.bytes)
		case opLoadFactor:
			e.compute.widen(e.address(&op.dst), unsafe.Pointer(&e.compute.factor), 1)
		case opCombine:
			e.setKernelArgs(op, r.operands[op.kernel.first:])
			if err := e.combine(op.bytes); err != nil {
				return e.pause(op, err)
			}
		case opLoadBlocks:
			e.loadBlocks()
		case opMakeRoom:
			e.grow(regOperands, op.bytes)
		case opIdentity:
			fillIdentity(unsafe.Slice((*byte)(e.address(&op.dst)), op.bytes), e.compute.typ, e.compute.op)
		case opScale, opEncode, opDecode, opWiden, opNarrow:
			e.compute.convert(op.opcode, e.address(&op.dst), e.address(&op.src), op.bytes)
		case opBeginWrites, opEndWrites, opCheckPeers, opAdaptStores, opCheckShared:
			ready, err := e.negotiation.guard(op)
			if !ready && !e.retry(op, err) {
				return false
			}
		}
	}
	return true
}

// setKernelArgs prepares an operation with several sources or destinations. operands starts with its own.
func (e *Engine) setKernelArgs(op *operation, operands []operand) {
	addresses := e.compute.addresses[:op.kernel.srcs+op.kernel.dsts]
	for i := range addresses {
		addresses[i] = uintptr(e.address(&operands[i]))
	}
	e.compute.setArgs(op)
}

// polling is the state of one Advance's wait for links.
type polling struct {
	spinsLeft  int
	linksMoved bool
	err        error
}

// peek polls for an operation's message, and returns nil if the executor is to return.
func (e *Engine) peek(op *operation) unsafe.Pointer {
	for {
		message, err := op.link.Peek(&e.signature, op.mode, op.bytes)
		if message != nil || !e.pause(op, err) {
			return message
		}
	}
}

// retry is pause, and has the executor repeat the operation if that reports true.
func (e *Engine) retry(op *operation, err error) bool {
	if !e.pause(op, err) {
		return false
	}
	e.next--
	return true
}

// pause follows an operation that was not ready or has failed, and reports whether to poll again.
func (e *Engine) pause(op *operation, err error) bool {
	p := &e.polling
	// The peer may be waiting for something that a link has held back.
	if e.hasConnections && err == nil {
		var moved bool
		moved, err = e.config.Links.Progress()
		p.linksMoved = p.linksMoved || moved
	}
	if op.link != nil {
		e.awaited = e.config.Members[op.peer]
	}
	if err != nil || p.spinsLeft == 0 {
		p.err = err
		return false
	}
	p.spinsLeft--
	if away := e.config.Relax(); away > 0 {
		e.config.Counters.AddWait(e.awaited, away)
		p.spinsLeft = 0
	}
	return true
}
