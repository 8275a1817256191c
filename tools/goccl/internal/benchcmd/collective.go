package benchcmd

import (
	"context"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/runtime/ccl"
)

// collective is one subcommand.
type collective struct {
	name    string
	aliases []string
	title   string
	// busFactor turns algorithm bandwidth into bus bandwidth.
	busFactor func(ranks int) float64
	// call runs it on buffers that hold elements of type t.
	call func(ctx context.Context, c *ccl.Comm, t *element, dst, src []byte, op dtype.Op) error
}

var allReduce = collective{
	name:      "allreduce",
	aliases:   []string{"all_reduce", "all-reduce"},
	title:     "all-reduce",
	busFactor: func(ranks int) float64 { return 2 * float64(ranks-1) / float64(ranks) },
	call: func(ctx context.Context, c *ccl.Comm, t *element, dst, src []byte, op dtype.Op) error {
		return t.allReduce(ctx, c, dst, src, op)
	},
}
