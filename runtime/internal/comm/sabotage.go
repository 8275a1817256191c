package comm

import (
	"context"

	"github.com/goccl/goccl/runtime/internal/membership"
)

// A Saboteur runs before each collective of a rank, but not before a split.
// group is the communicator's, and live the ranks of its last call.
type Saboteur func(ctx context.Context, peer int, group *membership.Group, live []int)

type saboteurKey struct{}

// WithSaboteur returns a context that gives s to all the communicators that stem from an init.
func WithSaboteur(ctx context.Context, s Saboteur) context.Context {
	return context.WithValue(ctx, saboteurKey{}, s)
}
