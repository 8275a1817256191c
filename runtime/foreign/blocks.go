package foreign

import (
	"context"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Block is Count elements at Data.
type Block = call.Buffer

// Factor holds one element in its first bytes.
type Factor = plan.Factor

// BlockCall is an all-gather, a reduce-scatter, an all-to-all, a gather or a scatter on separate
// blocks: each rank's block of a buffer has an address and a count of its own.
//
// An all-gather or a reduce-scatter whose blocks are equal is the plain collective, and every other call is
// the v-variant. Other ranks may make that call on contiguous buffers.
//
// The blocks of Src may overlap each other. A block of Dst may overlap no other block, except that
// a buffer of one block may be exactly this rank's own block of the other buffer.
type BlockCall struct {
	Collective tuning.Collective
	// Dst and Src each have a block for each rank, or one block, as the collective's buffers do.
	// A buffer that only the root has is ignored on other ranks.
	Dst, Src []Block
	// Type is ignored if Struct is not nil.
	Type   dtype.Type
	Struct *Type
	// Root is ignored unless the collective has one.
	Root int
	// Op and Factor are ignored unless the collective reduces. If Factor is
	// not nil, the call is a sum of the inputs multiplied by it, whatever Op is.
	Op     dtype.Op
	Factor *Factor
}

// OnBlocks makes a call on comm, a *ccl.Comm, or records it if comm is the argument of a record function.
// It reads b and its lists before it returns, even in a group. Package ccl sets it.
var OnBlocks func(ctx context.Context, comm any, b *BlockCall) error
