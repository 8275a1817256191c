package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Rollback is a collective. It finds the newest step that all live ranks of c
// have undamaged, restores state from it, discards all later steps, and returns
// it. Steps of one number count as the same only if no Rollback lies between
// their saves, so after any rank has joined with a directory, all call Rollback
// before they next save.
//
// If no rank has saved a step, as at a job's first start, every rank gets an
// error that wraps [ErrNoStep]. If there are steps but none is common to all, the
// error instead has the code InconsistentData, and its Ranks are those that lack
// one. Neither changes a step or a slice.
//
// If a rank fails, as when its slices do not fit the step, every rank gets an
// error that names it. Nothing is discarded until all ranks have restored.
//
// All these errors leave c usable, and come with step 0. Like [ccl.Verify], which
// it calls, Rollback cannot be part of a group.
func (s *Store) Rollback(ctx context.Context, c *ccl.Comm, state ...Slice) (step int, err error) {
	if s == nil {
		s = &Store{}
	}
	// This refuses the g of a record function, on which an all-reduce would only be recorded.
	if err := ccl.Verify[uint8](ctx, c, nil); err != nil {
		return 0, err
	}
	return s.rollback(ctx, team{c.Rank(), c.Size(), func(slots []int64) ([]int, error) {
		err := ccl.AllReduce(ctx, c, slots, slots, ccl.BitOr)
		return c.Live(), err
	}}, state)
}

// A team is all that a rollback needs of a communicator.
type team struct {
	rank, size int
	// or is an all-reduce, which unlike an all-gather can go on without dead ranks.
	or func(slots []int64) (live []int, err error)
}

func (s *Store) rollback(ctx context.Context, t team, state []Slice) (int, error) {
	r := rollback{ctx: ctx, team: t, state: state}
	// Two ranks with one store would wait for each other, one of them on the lock.
	unusable := error(errShared)
	if s.rollingBack.CompareAndSwap(false, true) {
		defer s.rollingBack.Store(false)
		s.mu.Lock()
		defer s.mu.Unlock()
		r.dir, unusable = s.dir, cmp.Or(s.usable(), checkNames(state))
	}
	// An unusable store still takes part, so that the other ranks do not wait for it.
	step, err := r.run(unusable)
	if err != nil {
		return 0, public(err, s.path, "roll back")
	}
	return step, nil
}

// rollback is one rank's part in a Rollback. Which exchange comes next depends
// only on the results of earlier ones, so all ranks make the same.
type rollback struct {
	ctx   context.Context
	team  team
	dir   *directory
	state []Slice

	files listing
	live  []int // as of the last exchange
}

func (r *rollback) run(unusable error) (int, error) {
	next, newest, err := r.begin(unusable)
	if err != nil {
		return 0, err
	}
	m, lacking, err := r.choose()
	if err != nil {
		return 0, err
	}
	if m == nil {
		saved := r.ranks(func(rank int) bool { return newest[rank].step >= 0 }) != nil
		// The ranks may go on to save together, and those steps must match.
		if err := r.together(r.dir.setHistory(next)); err != nil {
			return 0, err
		}
		if !saved {
			return 0, invalid("%w is saved on any rank", ErrNoStep)
		}
		return 0, fault.New(errcode.InconsistentData, "no step is common to all ranks: %s; check their directories, or empty all of them to start afresh",
			lacking.reason).Blaming(lacking.ranks...)
	}
	entries, err := m.match(r.state)
	if err == nil {
		err = r.dir.readBlocks(r.ctx, entries, r.state)
	}
	if err := r.together(err); err != nil {
		return 0, err
	}
	if err = r.dir.discardAfter(m.step); err == nil {
		err = r.dir.setHistory(next)
	}
	return m.step, r.together(err)
}

// begin lists the steps. It returns the next history, and each rank's newest step.
func (r *rollback) begin(err error) (next history, _ []report, _ error) {
	if err == nil {
		r.files, err = r.dir.list()
	}
	reports, err := r.exchange(report{r.files.newest(), history(rand.Uint64())}, err)
	if err != nil {
		return 0, nil, err
	}
	for _, rank := range r.live {
		next ^= reports[rank].history
	}
	return next, reports, nil
}

// A lack is why a step was passed over.
type lack struct {
	ranks  []int
	reason string
}

// choose returns the step to roll back to, or else why there is none.
func (r *rollback) choose() (*manifest, lack, error) {
	var first lack
	for upTo, count := math.MaxInt, len(r.live); ; {
		m, next, lacking, err := r.try(upTo)
		switch {
		case err != nil:
			return nil, lack{}, err
		case len(r.live) < count:
			// A step may have been passed over for a rank that no longer counts.
			upTo, count, first = math.MaxInt, len(r.live), lack{}
			continue
		case m != nil:
			return m, lack{}, nil
		case first.ranks == nil:
			first = lacking
		}
		if upTo = next; upTo < 0 {
			return nil, first, nil
		}
	}
}

// try has each rank offer its newest step up to a bound. Unless all offer the
// same and find it undamaged, it returns a lower bound.
func (r *rollback) try(upTo int) (_ *manifest, next int, _ lack, _ error) {
	offer := noStep
	m, err := r.dir.newestManifest(r.files, upTo)
	if m != nil {
		offer = report{m.step, m.history}
	}
	offers, err := r.exchange(offer, err)
	if err != nil {
		return nil, 0, lack{}, err
	}
	if empty := r.ranks(func(rank int) bool { return offers[rank] == noStep }); empty != nil {
		return nil, -1, lack{empty, "there is none to restore on " + fault.Ranks(empty)}, nil
	}
	oldest, newest := math.MaxInt, noStep
	for _, rank := range r.live {
		oldest = min(oldest, offers[rank].step)
		if offers[rank].step > newest.step {
			newest = offers[rank]
		}
	}
	if others := r.ranks(func(rank int) bool { return offers[rank] != newest }); others != nil {
		return nil, min(oldest, newest.step-1), lackOf(newest.step, "is missing or from another history", others), nil
	}

	if _, err = m.match(r.state); err == nil {
		err = r.dir.checkBlocks(r.ctx, m.entries)
	}
	if isDamage(err) {
		offer, err = noStep, nil
	}
	if offers, err = r.exchange(offer, err); err != nil {
		return nil, 0, lack{}, err
	}
	if hurt := r.ranks(func(rank int) bool { return offers[rank] == noStep }); hurt != nil {
		return nil, m.step - 1, lackOf(m.step, "is damaged", hurt), nil
	}
	return m, 0, lack{}, nil
}

func lackOf(step int, why string, ranks []int) lack {
	return lack{ranks, fmt.Sprintf("step %d %s on %s", step, why, fault.Ranks(ranks))}
}

// A report is what a rank tells the others in one exchange.
type report struct {
	step    int
	history history
}

var noStep = report{step: -1}

// exchange returns the reports by rank; only those of r.live mean anything. If
// any rank passes a failure, all get an error.
func (r *rollback) exchange(own report, failure error) ([]report, error) {
	const width = 3
	slots := make([]int64, width*r.team.size)
	var code errcode.Code
	if failure != nil {
		code = classify(failure).Code
	}
	copy(slots[width*r.team.rank:], []int64{int64(code), int64(own.step), int64(own.history)})
	var err error
	if r.live, err = r.team.or(slots); err != nil {
		return nil, err
	}
	if failed := r.ranks(func(rank int) bool { return slots[width*rank] != 0 }); failed != nil {
		if failure == nil {
			failure = fault.New(errcode.Code(slots[width*failed[0]]), "it failed on %s, whose own error says why", fault.Ranks(failed))
		}
		return nil, classify(failure).Blaming(failed...)
	}
	var reports []report
	for slot := range slices.Chunk(slots, width) {
		reports = append(reports, report{int(slot[1]), history(slot[2])})
	}
	return reports, nil
}

// together returns an error on all ranks if any passes a failure.
func (r *rollback) together(failure error) error {
	_, err := r.exchange(report{}, failure)
	return err
}

// ranks returns the live ranks that pass a test, or nil.
func (r *rollback) ranks(test func(rank int) bool) (ranks []int) {
	for _, rank := range r.live {
		if test(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
