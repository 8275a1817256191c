package comm

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// runAcknowledged is run with recovery on. It returns once every member holds
// the result, and redoes the call in each new team until then.
func (c *Comm) runAcknowledged(ctx context.Context, r *call.Args) error {
	rec := c.recovery
	if !rec.mu.TryLock() {
		name := r.Collective.String() // r must not escape
		stop := context.AfterFunc(ctx, func() { _ = c.group.GiveUp(ctx, name) })
		rec.mu.Lock()
		stop()
	}
	defer rec.mu.Unlock()

	args, seq, history := *r, c.seq, c.history
	rec.kept.divert(&args, c.settings.DirectFrom)
	for s := &rec.standing; ; c.seq, c.history = seq, history {
		if err := c.group.AsyncError(); err != nil {
			return c.group.Fail(err)
		}
		members := c.team.Members()
		if len(members) < c.size {
			if err := c.reseat(&args, r.Root); err != nil {
				return err
			}
		}
		err := c.attempt(ctx, &args)
		if err != nil {
			if s.Holds {
				s.Whole = uint64(crc32.ChecksumIEEE(commonResult(&args)))
			}
			complete, err := c.mend(ctx, fault.From(err))
			if err != nil {
				return err
			}
			if complete == s.Returned {
				*s = consensus.Standing{Returned: s.Returned, Last: s.Last}
				continue
			}
		}
		c.group.Returned(uint32(s.Returned+1), s.Team)
		*s = consensus.Standing{Returned: s.Returned + 1, Last: s.Held}
		if len(members) != len(*c.live.Load()) {
			c.setLive(members)
		}
		if !rec.groomed && c.team != nil {
			rec.groomed = true
			c.team.GroomSoon(c.roster.layout)
		}
		return nil
	}
}

// attempt makes a call in the present team, and then passes its barrier.
func (c *Comm) attempt(ctx context.Context, r *call.Args) error {
	err := c.enter(ctx, r)
	if err == nil {
		err = c.execute(r)
	}
	if err == nil {
		s := &c.recovery.standing
		s.Holds, s.Held, s.Team = true, sample(c.history, commonResult(r)), c.recovery.generation
		if err = c.engine.Signal(c.barrier, &c.call.Signature); err == nil {
			err = c.engine.End()
		}
	}
	return c.leave(err)
}

// reseat fits a call to a team that lacks ranks, or says which of them it needs.
func (c *Comm) reseat(r *call.Args, root int) error {
	members := c.team.Members()
	var needed []int
	//nolint:exhaustive // every other collective needs all ranks
	switch r.Collective {
	case tuning.AllReduce, tuning.Barrier:
	case tuning.Broadcast, tuning.Reduce:
		if r.Root = slices.Index(members, root); r.Root < 0 {
			needed = []int{root}
		}
	default:
		needed = without(c.group.Members(), members)
	}
	if needed == nil {
		return nil
	}
	return lacking(fmt.Sprintf("%v #%d", r.Collective, c.seq+1), needed)
}

// lacking is the error of a call that needs lost ranks. It does not fail the communicator.
func lacking(call string, lost []int) error {
	return fault.New(errcode.RankFailed, "%s needs %s, which the communicator has lost: call Shrink for one of the live ranks", call, fault.FormatRanks(lost)).Blaming(lost...)
}

// absent returns the ranks that Live does not.
func (c *Comm) absent() []int { return without(c.group.Members(), *c.live.Load()) }

func without(ranks, others []int) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return slices.Contains(others, rank) })
}

// commonResult returns a call's result if all ranks get the same.
func commonResult(r *call.Args) []byte {
	if r.Collective.HasSameResult() {
		return r.Dst.Bytes(r.Type.Size())
	}
	return nil
}

// sample digests the ends and the middle of a result, which is cheap enough for every call.
func sample(digest uint64, result []byte) uint64 {
	last := len(result) - 8
	if last < 0 {
		var word [8]byte
		copy(word[:], result)
		return plan.Digest(digest, binary.LittleEndian.Uint64(word[:]))
	}
	for _, at := range [...]int{0, last / 2, last} {
		digest = plan.Digest(digest, binary.LittleEndian.Uint64(result[at:]))
	}
	return digest
}
