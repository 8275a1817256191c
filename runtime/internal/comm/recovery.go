package comm

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// policy bounds recoveries.
type policy struct {
	timeout, interval time.Duration
	limit             int
}

// recovery is the state of a communicator that goes on without the dead.
type recovery struct {
	// A rank that is in no call takes part in a recovery on a goroutine of its own, which Close ends.
	open     context.Context
	close    context.CancelFunc
	summoned atomic.Bool // such a goroutine is waiting for mu
	menders  sync.WaitGroup

	// mu is held through each collective and each recovery. It guards the crew and the rest.
	mu         sync.Mutex
	standing   consensus.Standing
	generation uint64 // of the team
	groomed    bool   // the next team's memory has been seen to
	kept       kept
	strikes    map[int]strikes
	fruitless  time.Time // when a recovery last ended that had lost no rank
}

// strikes counts the breaks of the connection to a rank.
type strikes struct {
	count int
	last  time.Time
}

// startRecovery musters the first team. A communicator that another rank has failed already is no error here.
func (c *Comm) startRecovery(ctx context.Context) error {
	rec := &recovery{strikes: map[int]strikes{}}
	rec.open, rec.close = context.WithCancel(context.Background())
	c.recovery = rec
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if _, err := c.replaceTeam(ctx, nil); err != nil && (err.Code == errcode.OutOfMemory || c.group.AsyncError() == nil) {
		return c.group.Fail(err)
	} else if err == nil {
		c.team.Groom(c.roster.layout)
		rec.groomed = true
	}
	return nil
}

func (c *Comm) endRecovery() {
	rec := c.recovery
	rec.close()
	rec.mu.Lock()
	c.group.Employ(nil, nil)
	c.disband()
	rec.kept.free()
	rec.mu.Unlock()
	rec.menders.Wait()
}

func (c *Comm) disband() {
	if c.team != nil {
		c.team.Close()
	}
	c.crew = crew{}
}

// summon has the rank take part in a recovery, even if it is in no call. It does not block.
func (c *Comm) summon() {
	rec := c.recovery
	if !rec.summoned.CompareAndSwap(false, true) {
		return
	}
	rec.menders.Go(func() {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		rec.summoned.Store(false)
		if c.team != nil && c.team.Failure() != nil && c.group.AsyncError() == nil && rec.open.Err() == nil {
			_, _ = c.mend(rec.open, c.team.Failure()) // the next call finds the communicator failed
		}
	})
}

// mend answers the failure of the team with another, or else fails the
// communicator. It returns how many calls count as complete.
func (c *Comm) mend(ctx context.Context, cause *fault.Error) (complete uint64, err error) {
	rec := c.recovery
	if trouble := c.group.AsyncError(); trouble != nil {
		return c.concede(trouble)
	}
	if cause.Code != errcode.RankFailed && cause.Code != errcode.Remote {
		return 0, c.group.Fail(cause)
	}
	p := c.detect(cause, c.team.Members())
	if cause.Code == errcode.Remote && len(p.lost) == 0 {
		c.damp(ctx, cause.Ranks)
	}
	complete, failure := c.replaceTeam(ctx, p)
	if trouble := c.group.AsyncError(); failure != nil && trouble != nil {
		p.end(trouble)
		return c.concede(trouble)
	}
	if failure != nil && rec.open.Err() == nil {
		failure = c.group.Fail(failure.In("recovery"))
	}
	if p.end(failure); failure != nil {
		return 0, failure
	}
	if len(p.lost) == 0 {
		rec.fruitless = time.Now()
	}
	return complete, nil
}

// concede takes on another rank's failure, unless that rank had returned the very result that this rank holds.
func (c *Comm) concede(trouble *fault.Error) (complete uint64, err error) {
	if s := c.recovery.standing; s.Holds && c.group.FailedAfter(uint32(s.Returned+1), s.Team) {
		return s.Returned + 1, nil
	}
	return 0, c.group.Fail(trouble)
}

// damp keeps a connection that breaks again and again from holding the job in recovery.
func (c *Comm) damp(ctx context.Context, ends []int) {
	rec := c.recovery
	for _, rank := range without(ends, []int{c.rank}) {
		s := rec.strikes[rank]
		if time.Since(s.last) > c.policy.timeout {
			s.count = 0
		}
		rec.strikes[rank] = strikes{s.count + 1, time.Now()}
		if s.count >= c.policy.limit {
			c.group.Evict(rank, fmt.Sprintf("has lost a connection more often than %s, which is %d", param.RecoveryLimit, c.policy.limit))
			return
		}
	}
	select {
	case <-time.After(time.Until(rec.fruitless.Add(c.policy.interval))):
	case <-ctx.Done():
	}
}

func (c *Comm) replaceTeam(ctx context.Context, p *passage) (complete uint64, _ *fault.Error) {
	c.group.Employ(nil, nil)
	done, roster, err := c.muster(ctx, membership.Muster{Standing: c.recovery.standing}, p)
	if err != nil {
		return 0, err
	}
	c.recovery.generation, c.recovery.groomed = done.Generation, false
	c.enlist(done.Group, roster)
	c.group.Employ(done.Group, c.summon)
	return done.Complete, nil
}

// muster returns the next group of the ranks that are left, and their blueprint.
func (c *Comm) muster(ctx context.Context, wish membership.Muster, p *passage) (_ membership.Mustered, b blueprint, _ *fault.Error) {
	ctx, cancel := stopwatch.WithTimeout(ctx, c.policy.timeout, fault.New(errcode.Timeout, "%s of %v ran out", param.RecoveryTimeout, c.policy.timeout))
	defer cancel()
	wish.Prepare = func(peers []int) (_ *shm.Layout, err error) {
		left := slices.DeleteFunc(slices.Clone(c.group.Members()), func(rank int) bool { return !slices.Contains(peers, c.group.WorldRanks()[rank]) })
		if p.regroup(left); wish.Shrink {
			b, err = design(c.family, c.sitesOf(left))
		} else {
			// Any sooner, a member might take the end of its links for a broken connection.
			c.disband()
			// With one layout for all teams, each fits where an earlier one was.
			b, err = designWithin(c.family, c.sitesOf(left), c.layout)
		}
		return &b.layout, err
	}
	p.advance(Isolation)
	done, err := c.group.Muster(ctx, wish)
	if err != nil {
		return done, b, fault.From(err)
	}
	return done, b, nil
}
