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
	// Verify refuses the communicator that Group passes to its function, on which an all-reduce would only be recorded.
	if err := ccl.Verify[uint8](ctx, c, nil); err != nil {
		return 0, err
	}
	job := c.Report()
	t := rollbackComm{owner: owner{c.Rank(), c.Size(), job.Rank, job.Size}, live: c.Live}
	t.bitOr = func(slots []int64) ([]int, error) {
		err := ccl.AllReduce(ctx, c, slots, slots, ccl.BitOr)
		return c.Live(), err
	}
	return s.rollback(ctx, t, remapped, state)
}

// rollbackComm is what a rollback needs from a communicator.
type rollbackComm struct {
	owner // this rank
	live  func() []int
	// bitOr all-reduces the slots and returns the live ranks. Unlike an all-gather, it can go on without dead ranks.
	bitOr func(slots []int64) (live []int, err error)
}

func (s *Store) rollback(ctx context.Context, t rollbackComm, remapped bool, state []Slice) (int, error) {
	r := rollback{ctx: ctx, comm: t, store: s, remapped: remapped, state: state}
	// If two ranks shared a store, one would wait for the lock while the other waited for it in an all-reduce.
	unusable := error(errShared)
	if s.rollingBack.CompareAndSwap(false, true) {
		defer s.rollingBack.Store(false)
		s.mu.Lock()
		defer s.mu.Unlock()
		r.dir = s.dir
		unusable = cmp.Or(s.usable(), checkNames(state))
	}
	// An unusable store still takes part, so that the other ranks do not wait for it.
	step, err := r.run(unusable)
	if err != nil {
		return 0, toPublic(err, s.path, "roll back")
	}
	return step, nil
}

// rollback is one rank's part in a Rollback. The next exchange depends only on the results of earlier exchanges,
// so all ranks make the same sequence of them.
type rollback struct {
	ctx      context.Context
	comm     rollbackComm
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
	m, rejected, err := r.choose()
	if err != nil {
		return 0, err
	}
	if m == nil {
		return 0, r.withoutCommonStep(next, newest, rejected)
	}
	entries, err := m.match(r.state)
	if err == nil {
		err = r.dir.readBlocks(r.ctx, entries, r.state)
	}
	if err := r.shareError(err); err != nil {
		return 0, err
	}
	r.store.owners[m.owner] = true
	err = r.dir.discardAfter(m.step)
	if err == nil {
		err = r.startHistory(next, stageRunning)
	}
	return m.step, r.shareError(err)
}

// withoutCommonStep ends a rollback that has nothing to restore, and returns its error.
// It still starts the next history, because the ranks may go on to save together.
func (r *rollback) withoutCommonStep(next history, newest []report, rejected rejection) error {
	stage := stageNew
	result := invalid("%w is saved on any rank", ErrNoStep)
	if r.ranks(func(rank int) bool { return newest[rank].step >= 0 }) != nil {
		discarded, err := r.discardInterruptedFirstStep()
		if err != nil {
			return err
		}
		if !discarded {
			stage = stageRunning
			result = fault.New(errcode.InconsistentData, "no step is common to all ranks: %s; check their directories, or empty all of them to start afresh",
				rejected.reason).Blaming(rejected.ranks...)
		}
	}
	return cmp.Or(r.shareError(r.startHistory(next, stage)), result)
}

// startHistory makes later saves belong to the next history and to this rank.
func (r *rollback) startHistory(next history, stage stage) error {
	r.store.owners[r.comm.owner] = true
	r.store.live = r.comm.live
	return r.dir.setHistory(historyFile{next, r.comm.owner, stage})
}

// begin lists the steps, unless err is already set. It returns each rank's newest step, and the next history,
// which is a random number that all ranks share.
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

// A rejection says why a step cannot be restored, and on which ranks.
type rejection struct {
	ranks  []int
	reason string
}

// choose returns the manifest of the newest step that all live ranks can restore. If there is none, it returns
// why the newest candidate was rejected.
func (r *rollback) choose() (*manifest, rejection, error) {
	var first rejection
	upTo, count := math.MaxInt, len(r.live)
	for {
		m, next, rejected, err := r.tryStep(upTo)
		switch {
		case err != nil:
			return nil, rejection{}, err
		case len(r.live) < count:
			// A rank was lost. Start again, because a newer step may have been rejected only for that rank.
			upTo, count, first = math.MaxInt, len(r.live), rejection{}
			continue
		case m != nil:
			return m, rejection{}, nil
		case first.ranks == nil:
			first = rejected
		}
		upTo = next
		if upTo < 0 {
			return nil, first, nil
		}
	}
}

// tryStep has each rank offer its newest step that is not above upTo. If all offer the same step and find it
// undamaged, it returns that step's manifest. Otherwise it returns the upTo for the next try, which is negative
// if no step is left.
func (r *rollback) tryStep(upTo int) (_ *manifest, next int, _ rejection, _ error) {
	offer := noStep
	m, err := r.dir.newestManifest(r.files, upTo)
	if m != nil {
		offer = report{step: m.step, history: m.history, foreign: r.foreignOwner(m)}
	}
	offers, err := r.exchange(offer, err)
	if err != nil {
		return nil, 0, rejection{}, err
	}
	if empty := r.ranks(func(rank int) bool { return offers[rank] == noStep }); empty != nil {
		return nil, -1, rejection{empty, "there is none to restore on " + fault.FormatRanks(empty)}, nil
	}
	oldest, newest := math.MaxInt, noStep
	for _, rank := range r.live {
		oldest = min(oldest, offers[rank].step)
		if offers[rank].step > newest.step {
			newest = offers[rank]
		}
	}
	others := r.ranks(func(rank int) bool { return offers[rank].step != newest.step || offers[rank].history != newest.history })
	if others != nil {
		return nil, min(oldest, newest.step-1), rejectStep(newest.step, "is missing or from another history", others), nil
	}
	if err := r.checkOwners(offers); err != nil {
		return nil, 0, rejection{}, err
	}

	if _, err = m.match(r.state); err == nil {
		err = r.dir.checkBlocks(r.ctx, m.entries)
	}
	if isDamage(err) {
		offer, err = noStep, nil
	}
	if offers, err = r.exchange(offer, err); err != nil {
		return nil, 0, rejection{}, err
	}
	if damagedOn := r.ranks(func(rank int) bool { return offers[rank] == noStep }); damagedOn != nil {
		return nil, m.step - 1, rejectStep(m.step, "is damaged", damagedOn), nil
	}
	return m, 0, rejection{}, nil
}

// foreignOwner returns the step's owner if this rank may not restore it, and otherwise the zero owner.
func (r *rollback) foreignOwner(m *manifest) owner {
	if r.remapped || r.store.owners[m.owner] || r.comm.mayRestore(m.owner) {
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
		offer.step, fault.FormatRanks(wrong), wrong[0], r.comm.size, offer.foreign).Blaming(wrong...)
}

func rejectStep(step int, why string, ranks []int) rejection {
	return rejection{ranks, fmt.Sprintf("step %d %s on %s", step, why, fault.FormatRanks(ranks))}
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

// exchange sends own to all ranks and returns their reports, indexed by rank. Only the reports of r.live are
// valid. If any rank passes a failure, all ranks get an error.
func (r *rollback) exchange(own report, failure error) ([]report, error) {
	// Each rank fills its own slots and leaves the rest zero, so a bitwise OR gathers them all.
	const width = 8
	slots := make([]int64, width*r.comm.size)
	var code errcode.Code
	if failure != nil {
		code = classify(failure).Code
	}
	o := own.foreign
	copy(slots[width*r.comm.rank:], []int64{
		int64(code), int64(own.step), int64(own.history),
		int64(o.rank), int64(o.size), int64(o.jobRank), int64(o.jobSize), int64(own.progress),
	})
	var err error
	if r.live, err = r.comm.bitOr(slots); err != nil {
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

// shareError returns an error on all ranks if any rank passes a failure.
func (r *rollback) shareError(failure error) error {
	_, err := r.exchange(report{}, failure)
	return err
}

// ranks returns the live ranks for which test is true, or nil if there are none.
func (r *rollback) ranks(test func(rank int) bool) (ranks []int) {
	for _, rank := range r.live {
		if test(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
