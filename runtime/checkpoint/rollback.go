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
// error that wraps [ErrNoStep]. The same holds if the job's first checkpoint was
// interrupted, and the part of it that some ranks saved is then discarded. If
// there are other steps but none is common to all, the error instead has the code
// InconsistentData, its Ranks are those that lack one, and all steps stay. Neither
// error changes a slice.
//
// If the step was saved by another rank, or by another number of ranks, every rank
// gets an error with the code InvalidUsage, and nothing is written. A rank that
// Shrink or Grow has renumbered still restores its own steps. To accept the steps
// of other ranks, call [Store.RollbackRemapped].
//
// If a rank fails, as when its slices do not fit the step, every rank gets an
// error that names it. Nothing is discarded until all ranks have restored.
//
// All these errors leave c usable, and come with step 0. Like [ccl.Verify], which
// it calls, Rollback cannot be part of a group.
func (s *Store) Rollback(ctx context.Context, c *ccl.Comm, state ...Slice) (step int, err error) {
	return s.rollbackOn(ctx, c, false, state)
}

// RollbackRemapped is [Store.Rollback] without the check of which rank saved the
// step. By calling it, the caller says that the data is replicated on all ranks,
// or that it has given this rank another rank's directory on purpose. Steps saved
// afterwards belong to the ranks of c.
func (s *Store) RollbackRemapped(ctx context.Context, c *ccl.Comm, state ...Slice) (step int, err error) {
	return s.rollbackOn(ctx, c, true, state)
}

func (s *Store) rollbackOn(ctx context.Context, c *ccl.Comm, remapped bool, state []Slice) (int, error) {
	if s == nil {
		s = &Store{}
	}
	// This refuses the g of a record function, on which an all-reduce would only be recorded.
	if err := ccl.Verify[uint8](ctx, c, nil); err != nil {
		return 0, err
	}
	job := c.Report()
	t := team{owner: owner{c.Rank(), c.Size(), job.Rank, job.Size}, live: c.Live}
	t.or = func(slots []int64) ([]int, error) {
		err := ccl.AllReduce(ctx, c, slots, slots, ccl.BitOr)
		return c.Live(), err
	}
	return s.rollback(ctx, t, remapped, state)
}

// A team is all that a rollback needs of a communicator.
type team struct {
	owner // this rank
	live  func() []int
	// or is an all-reduce, which unlike an all-gather can go on without dead ranks.
	or func(slots []int64) (live []int, err error)
}

func (s *Store) rollback(ctx context.Context, t team, remapped bool, state []Slice) (int, error) {
	r := rollback{ctx: ctx, team: t, store: s, remapped: remapped, state: state}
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
	ctx      context.Context
	team     team
	store    *Store
	dir      *directory
	remapped bool
	state    []Slice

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
		return 0, r.withoutCommonStep(next, newest, lacking)
	}
	entries, err := m.match(r.state)
	if err == nil {
		err = r.dir.readBlocks(r.ctx, entries, r.state)
	}
	if err := r.together(err); err != nil {
		return 0, err
	}
	r.store.owners[m.owner] = true
	err = r.dir.discardAfter(m.step)
	if err == nil {
		err = r.startHistory(next, stageRunning)
	}
	return m.step, r.together(err)
}

// withoutCommonStep ends a rollback that has nothing to restore, and returns its error.
// It still starts the next history, because the ranks may go on to save together.
func (r *rollback) withoutCommonStep(next history, newest []report, lacking lack) error {
	stage, result := stageNew, invalid("%w is saved on any rank", ErrNoStep)
	if r.ranks(func(rank int) bool { return newest[rank].step >= 0 }) != nil {
		discarded, err := r.discardInterruptedFirstStep()
		if err != nil {
			return err
		}
		if !discarded {
			stage = stageRunning
			result = fault.New(errcode.InconsistentData, "no step is common to all ranks: %s; check their directories, or empty all of them to start afresh",
				lacking.reason).Blaming(lacking.ranks...)
		}
	}
	return cmp.Or(r.together(r.startHistory(next, stage)), result)
}

// startHistory makes later saves belong to the next history and to this rank.
func (r *rollback) startHistory(next history, stage stage) error {
	r.store.owners[r.team.owner] = true
	r.store.live = r.team.live
	return r.dir.setHistory(historyFile{next, r.team.owner, stage})
}

// begin lists the steps. It returns the next history, and each rank's newest step.
func (r *rollback) begin(err error) (next history, _ []report, _ error) {
	if err == nil {
		r.files, err = r.dir.list()
	}
	reports, err := r.exchange(report{step: r.files.newest(), history: history(rand.Uint64())}, err)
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
		offer = report{step: m.step, history: m.history, foreign: r.foreignOwner(m)}
	}
	offers, err := r.exchange(offer, err)
	if err != nil {
		return nil, 0, lack{}, err
	}
	if empty := r.ranks(func(rank int) bool { return offers[rank] == noStep }); empty != nil {
		return nil, -1, lack{empty, "there is none to restore on " + fault.FormatRanks(empty)}, nil
	}
	oldest, newest := math.MaxInt, noStep
	for _, rank := range r.live {
		oldest = min(oldest, offers[rank].step)
		if offers[rank].step > newest.step {
			newest = offers[rank]
		}
	}
	if others := r.ranks(func(rank int) bool { return offers[rank].step != newest.step || offers[rank].history != newest.history }); others != nil {
		return nil, min(oldest, newest.step-1), lackOf(newest.step, "is missing or from another history", others), nil
	}
	if err := r.checkOwners(offers); err != nil {
		return nil, 0, lack{}, err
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

// foreignOwner returns the step's owner if this rank may not restore it, and otherwise the zero owner.
func (r *rollback) foreignOwner(m *manifest) owner {
	if r.remapped || r.store.owners[m.owner] || r.team.mayRestore(m.owner) {
		return owner{}
	}
	return m.owner
}

// checkOwners returns an error if any rank has offered a step that it may not restore.
func (r *rollback) checkOwners(offers []report) error {
	wrong := r.ranks(func(rank int) bool { return offers[rank].foreign.known() })
	if wrong == nil {
		return nil
	}
	offer := offers[wrong[0]]
	return fault.New(errcode.InvalidUsage, "step %d was not saved by %s of this communicator: rank %d of %d has the directory of %s; "+
		"restart with the same ranks and directories, or call RollbackRemapped if the data is replicated or was moved on purpose",
		offer.step, fault.FormatRanks(wrong), wrong[0], r.team.size, offer.foreign).Blaming(wrong...)
}

func lackOf(step int, why string, ranks []int) lack {
	return lack{ranks, fmt.Sprintf("step %d %s on %s", step, why, fault.FormatRanks(ranks))}
}

// A report is what a rank tells the others in one exchange.
type report struct {
	step    int
	history history
	// foreign is the step's owner, if the rank may not restore the step.
	foreign owner
	// progress is used only to find an interrupted first step.
	progress progress
}

var noStep = report{step: -1}

// exchange returns the reports by rank; only those of r.live mean anything. If
// any rank passes a failure, all get an error.
func (r *rollback) exchange(own report, failure error) ([]report, error) {
	const width = 8
	slots := make([]int64, width*r.team.size)
	var code errcode.Code
	if failure != nil {
		code = classify(failure).Code
	}
	o := own.foreign
	copy(slots[width*r.team.rank:], []int64{
		int64(code), int64(own.step), int64(own.history),
		int64(o.rank), int64(o.size), int64(o.jobRank), int64(o.jobSize), int64(own.progress),
	})
	var err error
	if r.live, err = r.team.or(slots); err != nil {
		return nil, err
	}
	if failed := r.ranks(func(rank int) bool { return slots[width*rank] != 0 }); failed != nil {
		if failure == nil {
			failure = fault.New(errcode.Code(slots[width*failed[0]]), "it failed on %s, whose own error says why", fault.FormatRanks(failed))
		}
		return nil, classify(failure).Blaming(failed...)
	}
	var reports []report
	for slot := range slices.Chunk(slots, width) {
		foreign := owner{int(slot[3]), int(slot[4]), int(slot[5]), int(slot[6])}
		reports = append(reports, report{int(slot[1]), history(slot[2]), foreign, progress(slot[7])})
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
