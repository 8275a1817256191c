package engine

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// frame resolves the operands of one pass.
type frame struct {
	registers []unsafe.Pointer
	shift     int
}

func (f frame) address(o *operand) unsafe.Pointer {
	return unsafe.Add(f.registers[o.register], o.offset+f.shift&o.shiftMask)
}

// execute is the executor. It goes on with the current pass of a run, and returns Idle at the end of that pass.
func (e *Engine) execute(r *run, spins int) (progress.Status, error) {
	f := frame{e.registers, r.shift + e.pass*r.stride}
	status, spinsLeft := progress.Blocked, spins
	for i := e.next; i < len(r.operations); {
		op := &r.operations[i]
		ready := true
		var err error
		switch op.opcode {
		case opSend:
			ready, err = op.link.Send(&e.signature, op.mode, f.address(&op.src), op.bytes)
		case opPeek:
			var message unsafe.Pointer
			message, err = op.link.Peek(&e.signature, op.mode, op.bytes)
			f.registers[op.dst.register], ready = message, message != nil
		case opReserve:
			var message unsafe.Pointer
			message, err = op.link.Reserve(op.mode)
			f.registers[op.dst.register], ready = message, message != nil
		case opReceive:
			ready, err = op.link.(transport.InPlaceReceiver).Receive(&e.signature, f.address(&op.dst), op.bytes)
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
			if dst, src := f.address(&op.dst), f.address(&op.src); dst != src {
				memops.Copy(dst, src, op.bytes)
			}
		case opCopyKernel, opFusedCopy, opReduce, opSum, opWeighMeans:
			e.compute.runKernel(op, f, r.operands[op.kernel.first:])
		case opScale, opEncode, opDecode, opWiden, opNarrow:
			e.compute.convert(op.opcode, f.address(&op.dst), f.address(&op.src), op.bytes)
		case opBeginWrites, opEndWrites, opCheckPeers, opAdaptStores, opCheckShared:
			ready, err = e.negotiation.guard(op)
		}
		if ready && err == nil {
			i++
			status, spinsLeft = progress.Moved, spins
			continue
		}

		// The peer may be waiting for something that a link has held back.
		if e.hasConnections && err == nil {
			var moved bool
			moved, err = e.config.Links.Progress()
			if moved {
				status = progress.Moved
			}
		}
		if err != nil {
			return progress.NeedsCheck, err
		}
		if spinsLeft == 0 {
			e.next = i
			if op.link != nil {
				e.awaited = e.config.Members[op.peer]
			}
			return status, nil
		}
		spinsLeft--
		memops.Relax()
	}
	return progress.Idle, nil
}
