package engine

import "slices"

// emitter collects the operations of the pass that is being compiled.
type emitter struct {
	operations   []operation
	operands     []operand
	firstOperand int // Where the pass's own start in operands.
	// shift is how far the pass is into the buffers that the plan runs on. Offsets into those are stored without it.
	shift int
}

func (e *emitter) emit(op operation) { e.operations = append(e.operations, op) }

// convert emits an operation that reads bytes of src and writes dst, unless there are none.
func (e *emitter) convert(code opcode, dst, src operand, bytes int) {
	if bytes > 0 {
		e.emit(operation{opcode: code, dst: dst, src: src, bytes: bytes})
	}
}

// emitKernel emits an operation with several sources or destinations.
func (e *emitter) emitKernel(op operation, dsts, srcs []operand) {
	op.kernel.first = int32(len(e.operands) - e.firstOperand)
	op.kernel.srcs, op.kernel.dsts = int32(len(srcs)), int32(len(dsts))
	e.operands = append(append(e.operands, srcs...), dsts...)
	e.emit(op)
}

// joinWithPeek makes one operation of that at index i, the peek before it, and the last, which releases
// the same message. That saves a short call several nanoseconds. It applies only to a plain copy or reduction.
func (e *emitter) joinWithPeek(i int) {
	peek, op := e.operations[i-1], e.operations[i]
	switch {
	case op.opcode == opCopy:
		op.opcode = opTake
	case op.opcode == opReduce && op.kernel.copied == 0:
		op.opcode = opTakeReduce
		srcs := e.operands[e.firstOperand+int(op.kernel.first):]
		op.kernel.source = int32(slices.IndexFunc(srcs, func(o operand) bool { return o.register == peek.dst.register }))
	default:
		return
	}
	op.link, op.peer, op.mode = peek.link, peek.peer, peek.mode
	e.operations = slices.Replace(e.operations[:len(e.operations)-1], i-1, i+1, op)
}

// moving returns the operand for an offset in a buffer that the passes work through.
func (e *emitter) moving(r register, offset int) operand {
	return operand{register: r, offset: offset - e.shift, shiftMask: -1}
}
