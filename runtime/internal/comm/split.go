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

// A split has three exchanges: a wish, a stake, and whether the rank has attached its new group.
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
		return nil, c.owner.Refuse(call.Invalid("the color is %d, and must be NoColor or at least 0", color), "%v #%d", tuning.Split, c.collectives.runner.seq+1)
	}
	return c.split(ctx, color, key, 0)
}

// split follows takeTurn. All ranks must pass the same detail. If a rank lacks memory, all get an error
// and the communicator goes on. With recovery on, it begins again if a rank is lost between its exchanges.
func (c *Comm) split(ctx context.Context, color, key int, detail uint64) (*Comm, error) {
	for {
		wishes, err := exchange(ctx, c, wish{int64(color), int64(key)}, detail)
		if err != nil {
			// Other ranks may have finished the exchange, and opened their groups.
			c.group.Renounce(c.collectives.runner.history)
			return nil, err
		}
		for _, rank := range c.absent() {
			wishes[rank].color = NoColor
		}
		f := c.begin(wishes)
		settled, err := c.settle(ctx, &f, len(c.Live()), detail)
		switch {
		case settled && f.group == nil:
			return nil, nil
		case settled:
			return build(ctx, c.family, f.blueprint, slices.Index(f.ranks, c.rank), f.group)
		case f.group != nil:
			if failure := c.group.AsyncError(); failure != nil {
				f.abandon(slices.Index(f.ranks, c.rank), failure)
			}
			f.group.Close()
		}
		if err != nil {
			return nil, err
		}
	}
}

// settle attaches the new group, and reports whether all the ranks that had wishes have attached theirs.
func (c *Comm) settle(ctx context.Context, f *founding, live int, detail uint64) (bool, error) {
	// A member may have closed the group before this rank opened it, and then nobody would free a segment.
	// Such a member has failed the parent first, so the exchange fails too.
	var own stake
	if c.group.AsyncError() == nil {
		own = f.reserve(c)
	}
	stakes, err := exchange(ctx, c, own, detail)
	if err != nil || len(c.Live()) < live {
		return false, err
	}
	if err := c.shortage(stakes, f.shortage); err != nil {
		return false, err
	}
	var unattached uint64
	if f.group != nil {
		err := f.group.Gather(ctx, &f.layout, func(rank int) [2]uint64 {
			return [2]uint64{stakes[f.ranks[rank]].block, stakes[f.ranks[rank]].offset}
		})
		if err != nil && fault.From(err).Code != errcode.RankFailed {
			return false, c.group.Fail(fault.From(err).In("%v", tuning.Split))
		} else if err != nil {
			unattached = 1
		}
	}
	all, err := exchange(ctx, c, unattached, detail)
	return err == nil && len(c.Live()) == live && !slices.Contains(all, 1), err
}

// exchange is an all-gather that gives zeros for the dead. T is made of 64-bit integers.
func exchange[T any](ctx context.Context, c *Comm, mine T, detail uint64) ([]T, error) {
	all := make([]T, c.size)
	all[c.rank] = mine
	words := call.Buffer{Data: unsafe.Pointer(&all[0]), Count: c.size * int(unsafe.Sizeof(mine)) / 8}
	return all, c.runCollective(ctx, &call.Args{Collective: tuning.AllReduce, Type: dtype.U64, Op: dtype.BitOr, Dst: words, Src: words, Detail: detail, Split: true})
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
		f.group = c.group.Open(c.collectives.runner.history, f.ranks)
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
	return err.In("%s got no buffers", fault.FormatRanks(short)).InCall(fmt.Sprintf("%v #%d", tuning.Split, c.collectives.runner.seq)).Blaming(short...)
}
