package membership

import (
	"context"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Gather attaches a group whose segment has been reserved, given the block and offset of each neighbour's.
func (g *Group) Gather(ctx context.Context, layout *shm.Layout, stake func(rank int) [2]uint64) (err error) {
	segments := make([]shm.Segment, len(g.peers))
	g.segment.Retain()
	segments[g.rank] = g.segment
	for _, rank := range g.members {
		if rank == g.rank || !g.IsLocal(rank) {
			continue
		}
		at := stake(rank)
		segments[rank].ID, segments[rank].Offset = at[0], int(at[1])
		if segments[rank].Region, err = g.awaitLoan(ctx, rank, at[0]); err == nil && at[1]+uint64(layout.Size()) > uint64(segments[rank].Size()) {
			err = fault.New(errcode.Internal, "rank %d offered memory outside its block", rank).Blaming(rank)
		}
		if err != nil {
			shm.ReleaseAll(segments)
			return err
		}
	}
	g.Attach(segments)
	return nil
}

// awaitLoan returns a block that a neighbour lent before it named it.
func (g *Group) awaitLoan(ctx context.Context, rank int, id uint64) (*shm.Region, error) {
	for s := g.session; ; {
		s.mu.Lock()
		stirred := s.stirred
		s.mu.Unlock()
		gone := g.PeerExit(rank)
		switch r, err := g.borrow(rank, id); {
		case r != nil:
			return r, nil
		case err != nil:
			return nil, err
		case gone != nil:
			return nil, fault.New(errcode.RankFailed, "%w", gone).Blaming(rank)
		}
		if !awaitEither(ctx, stirred) {
			return nil, g.Interrupted(ctx, Blame{Ranks: []int{rank}, What: "had not answered"})
		}
	}
}
