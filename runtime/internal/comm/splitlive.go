package comm

import (
	"context"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// splitLive is split with recovery on. It is made of acknowledged calls, and begins again if a rank is lost between them.
func (c *Comm) splitLive(ctx context.Context, mine wish, detail uint64) (*Comm, error) {
	for {
		wishes, err := tally(ctx, c, mine, detail)
		if err != nil {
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
			if trouble := c.group.AsyncError(); trouble != nil {
				f.abandon(slices.Index(f.ranks, c.rank), trouble)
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
	stakes, err := tally(ctx, c, f.reserve(c), detail)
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
	all, err := tally(ctx, c, unattached, detail)
	return err == nil && len(c.Live()) == live && !slices.Contains(all, 1), err
}

// tally is an all-gather that gives zeros for the dead. T is made of 64-bit integers.
func tally[T any](ctx context.Context, c *Comm, mine T, detail uint64) ([]T, error) {
	all := make([]T, c.size)
	all[c.rank] = mine
	words := call.Buffer{Data: unsafe.Pointer(&all[0]), Count: c.size * int(unsafe.Sizeof(mine)) / 8}
	return all, c.runRecoverable(ctx, &call.Args{Collective: tuning.AllReduce, Type: dtype.U64, Op: dtype.BitOr, Dst: words, Src: words, Detail: detail, Split: true})
}
