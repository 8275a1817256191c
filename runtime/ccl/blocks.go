package ccl

import (
	"context"

	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/runtime/internal/call"
)

// onBlocks is foreign.OnBlocks.
func onBlocks(ctx context.Context, comm any, b *foreign.BlockCall) error {
	c, _ := comm.(*Comm)
	args := call.Args{Collective: b.Collective, Type: b.Type}
	if b.Struct != nil {
		args.SetElements(b.Struct.Type, b.Struct.Layout)
	}
	if b.Collective.HasRoot() {
		args.Root = b.Root
	}
	switch {
	case b.Collective.Reduces() && b.Factor != nil:
		args.Op, args.Scaled, args.Factor = Sum, true, *b.Factor
	case b.Collective.Reduces():
		args.Op = b.Op
	}
	switch {
	case !b.Collective.HasVVariant():
		args.RefuseType(call.Invalid("it has no block for each rank"))
	case args.Type.Size() == 0:
		args.RefuseType(call.Invalid("%v is not a data type", args.Type))
	case args.Layout != 0 && b.Collective.Reduces():
		args.RefuseType(call.Invalid("%v is a struct, which cannot be reduced", b.Struct))
	default:
		lists := args.SetBlocks(b.Dst, b.Src, c.Rank(), c.Size())
		defer lists.Release()
	}
	return c.do(ctx, &args)
}
