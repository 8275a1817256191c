package engine

import "github.com/goccl/goccl/runtime/internal/call"

// This file has the buffers whose blocks are separate. regSrc or regDst then points to a call.BlockList. The program's
// first operation loads each block's address into a register of its own, so the program itself holds no address.

// base returns the register that a block of a buffer is addressed from. whole is the buffer's own.
func (l *Layout) base(whole register, block int) register {
	switch {
	case !l.Separate:
		return whole
	case whole == regSrc:
		return rankRegister(regSrcBlock, int32(block))
	}
	return rankRegister(regDstBlock, int32(block))
}

// loadBlocks carries out opLoadBlocks.
func (e *Engine) loadBlocks() {
	e.holdsBlocks = true
	e.loadBlocksOf(regSrc, &e.program.shape.Src)
	e.loadBlocksOf(regDst, &e.program.shape.Dst)
}

func (e *Engine) loadBlocksOf(whole register, l *Layout) {
	if !l.Separate {
		return
	}
	for i, block := range *(*call.BlockList)(e.registers[whole]) {
		e.registers[l.base(whole, i)] = block.Data
	}
}

// releaseBlocks lets go of the caller's blocks.
func (e *Engine) releaseBlocks() {
	e.holdsBlocks = false
	for rank := range int32(len(e.links)) {
		e.registers[rankRegister(regSrcBlock, rank)] = nil
		e.registers[rankRegister(regDstBlock, rank)] = nil
	}
}
