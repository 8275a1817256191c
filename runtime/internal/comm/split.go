package comm

import (
	"cmp"
	"context"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/member"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// NoColor keeps a rank out of all the new communicators.
const NoColor = -1

// A split is one call with two exchanges: a wish, and then a stake.
type (
	wish struct{ color, key int64 }
	// stake is a rank's segment, or the code of why it has none.
	stake struct{ block, offset, code uint64 }
)

// Split returns the communicator of the ranks with this color, or nil for NoColor.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	if err := c.takeTurn(ctx, tuning.Split); err != nil {
		return nil, err
	}
	if color < NoColor {
		return nil, c.refuse(invalid("the color is %d, and must be NoColor or at least 0", color), "%v #%d", tuning.Split, c.seq+1)
	}
	return c.split(ctx, color, key, 0)
}

// split needs the runner. All ranks must pass the same detail. If a rank lacks
// memory, all get an error and the communicator goes on.
func (c *Comm) split(ctx context.Context, color, key int, detail uint64) (*Comm, error) {
	r := Request{Collective: tuning.Split, detail: detail}
	err := c.enter(ctx, &r)
	var child *Comm
	var shortage error
	if err == nil {
		child, shortage, err = c.found(&r, wish{int64(color), int64(key)})
	}
	if err := c.group.Leave(err); err != nil {
		c.group.Renounce(c.history)
		return nil, err
	}
	return child, shortage
}

// exchange is an all-gather within the call that has been entered. T has no pointers.
func exchange[T any](c *Comm, r *Request, mine T) ([]T, error) {
	all := make([]T, c.size)
	all[c.rank] = mine
	call := &c.call
	call.Type, call.Size, call.Bytes = dtype.U8, 1, int(unsafe.Sizeof(mine))
	call.Dst.Base, call.Src.Base, call.Src.Single = unsafe.Pointer(&all[0]), unsafe.Pointer(&all[c.rank]), true
	if err := c.execute(r); err != nil {
		return nil, err
	}
	return all, c.engine.End()
}

func (c *Comm) found(r *Request, mine wish) (child *Comm, shortage, err error) {
	wishes, err := exchange(c, r, mine)
	if err != nil {
		return nil, nil, err
	}
	var ranks []int
	var sites []bootstrap.Site
	for rank, w := range wishes {
		if w.color == mine.color && mine.color != NoColor {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(wishes[a].key, wishes[b].key) })
	for _, rank := range ranks {
		sites = append(sites, c.sites[rank])
	}

	var group *member.Group
	var b blueprint
	var own shm.Segment
	var put stake
	if len(ranks) > 0 {
		// From here on the group hears its notices. A member that has sent one
		// already has failed the parent first.
		group = c.group.Open(c.history, ranks)
		if err := c.group.Poll(); err != nil {
			group.Discard()
			return nil, nil, err
		}
		if b, shortage = design(c.family, sites); shortage == nil {
			own, shortage = group.Reserve(&b.layout)
		}
		if put = (stake{block: own.ID, offset: uint64(own.Offset)}); shortage != nil {
			put.code = uint64(fault.From(shortage).Code)
		}
	}
	stakes, err := exchange(c, r, put)
	if err == nil {
		shortage = c.shortage(stakes, shortage)
	}
	if group == nil {
		return nil, shortage, err
	}
	if err == nil && shortage != nil {
		group.Discard()
		return nil, shortage, nil
	}
	if err == nil {
		err = c.attach(group, &b.layout, ranks, stakes, own)
	}
	rank := slices.Index(ranks, c.rank)
	if err != nil {
		// Other members may have finished, and be waiting in the new communicator.
		err = c.group.FailCall(err)
		_ = group.Fail(fault.New(errcode.RankFailed, "rank %d did not finish the split: %w", rank, err).Blaming(rank))
		group.Close()
		return nil, nil, err
	}
	return build(c.family, b, rank, group), nil, nil
}

// shortage returns an error if any rank has no segment. own is this rank's reason.
func (c *Comm) shortage(stakes []stake, own error) error {
	var short []int
	for rank, s := range stakes {
		if s.code != 0 {
			short = append(short, rank)
		}
	}
	if len(short) == 0 {
		return nil
	}
	err := fault.New(errcode.Code(stakes[short[0]].code), "check %s and %s there", param.BuffSize, param.BuffSizeMax)
	if own != nil {
		err = fault.From(own)
	}
	return err.In("%s: %s got no buffers", c.call.Signature.Name(), fault.Ranks(short)).Blaming(short...)
}

func (c *Comm) attach(group *member.Group, layout *shm.Layout, ranks []int, stakes []stake, own shm.Segment) error {
	segments := make([]shm.Segment, len(ranks))
	for i, rank := range ranks {
		if rank == c.rank {
			own.Retain()
			segments[i] = own
		}
		if rank == c.rank || !c.group.IsNeighbour(rank) {
			continue
		}
		s := stakes[rank]
		region, err := c.engine.Borrow(rank, s.block, s.offset, layout.Size())
		if err != nil {
			for _, s := range segments {
				if s.Region != nil {
					s.Release()
				}
			}
			return err
		}
		segments[i] = shm.Segment{Block: shm.Block{Region: region, ID: s.block}, Offset: int(s.offset)}
	}
	group.Attach(segments)
	return nil
}
