package comm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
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
		return nil, c.owner.Refuse(call.Invalid("the color is %d, and must be NoColor or at least 0", color), "%v #%d", tuning.Split, c.seq+1)
	}
	return c.split(ctx, color, key, 0)
}

// split needs the runner. All ranks must pass the same detail. If a rank lacks
// memory, all get an error and the communicator goes on.
func (c *Comm) split(ctx context.Context, color, key int, detail uint64) (*Comm, error) {
	mine := wish{int64(color), int64(key)}
	if c.recovery != nil {
		return c.splitLive(ctx, mine, detail)
	}
	r := call.Args{Collective: tuning.Split, Detail: detail}
	err := c.enter(ctx, &r)
	var child *Comm
	var shortage error
	if err == nil {
		child, shortage, err = c.found(ctx, &r, mine)
	}
	if err := c.ended(c.group.Leave(err), tuning.Split, c.seq); err != nil {
		c.group.Renounce(c.history)
		return nil, err
	}
	return child, shortage
}

// exchange is an all-gather within the call that has been entered. T has no pointers.
func exchange[T any](c *Comm, r *call.Args, mine T) ([]T, error) {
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

// founding is a rank's part in a new communicator. It has no group for NoColor.
type founding struct {
	ranks []int // of the parent, in their new order
	group *membership.Group
	blueprint
	own      shm.Segment
	shortage error
}

// begin opens the group that this rank has wished for, which from then on hears its notices.
func (c *Comm) begin(wishes []wish) (f founding) {
	for rank, w := range wishes {
		if w.color == wishes[c.rank].color && w.color != NoColor {
			f.ranks = append(f.ranks, rank)
		}
	}
	slices.SortStableFunc(f.ranks, func(a, b int) int { return cmp.Compare(wishes[a].key, wishes[b].key) })
	if len(f.ranks) > 0 {
		f.group = c.group.Open(c.history, f.ranks)
	}
	return f
}

func (f *founding) reserve(c *Comm) (put stake) {
	if f.group == nil {
		return put
	}
	if f.blueprint, f.shortage = design(c.family, c.sitesOf(f.ranks)); f.shortage == nil {
		f.own, f.shortage = f.group.Reserve(&f.layout)
	}
	if f.shortage == nil && c.recovery != nil {
		f.shortage = f.group.Room(&f.layout) // for its team
	}
	if put = (stake{block: f.own.ID, offset: uint64(f.own.Offset)}); f.shortage != nil {
		put.code = uint64(fault.From(f.shortage).Code)
	}
	return put
}

func (c *Comm) found(ctx context.Context, r *call.Args, mine wish) (child *Comm, shortage, err error) {
	wishes, err := exchange(c, r, mine)
	if err != nil {
		return nil, nil, err
	}
	f := c.begin(wishes)
	if f.group != nil {
		// A member that has sent the group a notice already has failed the parent first.
		if err := c.group.Poll(); err != nil {
			f.group.Discard()
			return nil, nil, err
		}
	}
	stakes, err := exchange(c, r, f.reserve(c))
	if err == nil {
		shortage = c.shortage(stakes, f.shortage)
	}
	if f.group == nil {
		return nil, shortage, err
	}
	if shortage != nil {
		f.group.Discard()
		return nil, shortage, nil
	}
	if err == nil {
		err = c.attach(f.group, &f.layout, f.ranks, stakes, f.own)
	}
	rank := slices.Index(f.ranks, c.rank)
	if err != nil {
		// Other members may have finished, and be waiting in the new communicator.
		err = c.group.FailCall(err)
		f.abandon(rank, fault.From(err))
		f.group.Close()
		return nil, nil, err
	}
	child, err = build(ctx, c.family, f.blueprint, rank, f.group)
	return child, nil, err
}

// abandon fails the new group, which this rank gives up because the parent has failed. It blames
// the members at fault in the parent. If none is a member, this rank is the one that the group has lost.
func (f *founding) abandon(rank int, cause *fault.Error) {
	var blamed []int
	for member, inParent := range f.ranks {
		if slices.Contains(cause.Ranks, inParent) {
			blamed = append(blamed, member)
		}
	}
	if blamed == nil {
		blamed = []int{rank}
	}
	_ = f.group.Fail(fault.New(errcode.RankFailed, "rank %d did not finish the split; in the parent, %w", rank, cause).Blaming(blamed...))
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
	return err.In("%s got no buffers", fault.FormatRanks(short)).InCall(fmt.Sprintf("%v #%d", tuning.Split, c.seq)).Blaming(short...)
}

func (c *Comm) attach(group *membership.Group, layout *shm.Layout, ranks []int, stakes []stake, own shm.Segment) error {
	segments := make([]shm.Segment, len(ranks))
	for i, rank := range ranks {
		if rank == c.rank {
			own.Retain()
			segments[i] = own
		}
		if rank == c.rank || !c.group.IsLocal(rank) {
			continue
		}
		s := stakes[rank]
		region, err := c.engine.Borrow(rank, s.block, s.offset, layout.Size())
		if err != nil {
			shm.ReleaseAll(segments)
			return err
		}
		segments[i] = shm.Segment{Block: shm.Block{Region: region, ID: s.block}, Offset: int(s.offset)}
	}
	group.Attach(segments)
	return nil
}
