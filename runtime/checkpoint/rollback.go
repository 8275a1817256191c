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

// Rollback is a collective that finds the newest step that all live ranks of c have undamaged.
// It restores state from that step, discards all later ones, and returns the step's number.
// Nothing is discarded until all ranks have restored. All ranks call Rollback before the job's
// first Save, after a rank joins, and after Discard. It cannot be part of a group.
//
// A rank that Shrink or Grow has renumbered still restores its own steps. To open its
// directory again after a Shrink, use its old number, c.JobRanks()[c.Rank()].
//
// The following errors reach every rank, come with step 0, and leave c usable.
//
// [ErrNoStep] means that the job has never completed a checkpoint. If the job was killed
// during its first one, the part that some ranks saved is discarded. That happens only if a
// directory records that its rank never finished that save, so a lost directory is not taken
// for a fresh start.
//
// InconsistentData means that the ranks have steps, but none in common. The error names the
// ranks that lack one. All steps and slices stay as they were.
//
// InvalidUsage means that the step was saved by another rank, or in a job of another size.
// Nothing is written. To accept such a step, call [Store.RollbackRemapped].
//
// If Rollback fails on one rank, as when its slices do not fit the step, the error names that
// rank.
func (s *Store) Rollback(ctx context.Context, c *ccl.Comm, state ...Slice) (step int, err error) {
	return s.rollbackOn(ctx, c, false, state)
}

// RollbackRemapped is [Store.Rollback] without the check of which rank saved the step. Use it
// if all ranks hold the same data, or if you have given a rank another rank's directory on
// purpose. Steps saved afterwards belong to the ranks of c.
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
	t.bitOr = func(data []byte) ([]int, error) {
		err := ccl.AllReduce(ctx, c, data, data, ccl.BitOr)
		return c.Live(), err
	}
	return s.rollback(ctx, t, remapped, state)
}

// rollbackComm is what a rollback needs from a communicator.
type rollbackComm struct {
	owner // this rank
	live  func() []int
	// bitOr all-reduces data and returns the live ranks. Unlike an all-gather, it can go on without dead ranks.
	bitOr func(data []byte) (live []int, err error)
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
	// reports has what the live ranks said in the last exchange, in ascending order of rank.
	reports []report
	// rejection says why the newest step that was tried cannot be restored, and on which ranks.
	rejection error
	// restorer is that of the last step that was verified.
	restorer *restorer
}

func (r *rollback) run(unusable error) (int, error) {
	next, err := r.begin(unusable)
	if err != nil {
		return 0, err
	}
	m, err := r.choose()
	if err != nil {
		return 0, err
	}
	if m == nil {
		return 0, r.withoutCommonStep(next)
	}
	if err := r.shareError(r.restorer.fill(r.ctx)); err != nil {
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
func (r *rollback) withoutCommonStep(next history) error {
	own, err := r.progress()
	err = r.exchange(report{step: r.files.newest(), history: r.files.history().history, progress: own}, err)
	if err != nil {
		return err
	}
	stage := stageNew
	result := invalid("%w is saved on any rank", ErrNoStep)
	switch {
	case slices.MaxFunc(r.reports, byStep).lacksStep():
	case r.firstStepWasInterrupted():
		// The history files stay until all ranks have discarded, so a kill here leaves the proof in place.
		if err := r.shareError(r.dir.discardAfter(-1)); err != nil {
			return err
		}
	default:
		stage, result = stageRunning, r.rejection
	}
	return cmp.Or(r.shareError(r.startHistory(next, stage)), result)
}

// startHistory makes later saves belong to the next history and to this rank.
func (r *rollback) startHistory(next history, stage stage) error {
	r.store.owners[r.comm.owner] = true
	r.store.live = r.comm.live
	return r.dir.setHistory(historyFile{next, r.comm.owner, stage})
}

// begin lists the steps, unless err is already set. It returns the next history, which is a random number that
// all ranks share.
func (r *rollback) begin(err error) (next history, _ error) {
	if err == nil {
		r.files, err = r.dir.list()
	}
	err = r.exchange(report{history: history(rand.Uint64())}, err)
	for _, other := range r.reports {
		next ^= other.history
	}
	return next, err
}

// choose returns the manifest of the newest step that all live ranks can restore. If there is none, it returns
// nil and has set r.rejection.
func (r *rollback) choose() (*manifest, error) {
	for upTo := math.MaxInt; upTo >= 0; {
		live := len(r.reports)
		m, next, err := r.tryStep(upTo)
		switch {
		case err != nil:
			return nil, err
		case len(r.reports) < live:
			// A rank was lost. Start again, because a newer step may have been rejected only for that rank.
			upTo, r.rejection = math.MaxInt, nil
		case m != nil:
			return m, nil
		default:
			upTo = next
		}
	}
	return nil, nil
}

// tryStep has each rank offer its newest step that is not above upTo. If all offer the same step and find it
// undamaged, it returns that step's manifest. Otherwise it returns the upTo for the next try, which is negative
// if no step is left.
func (r *rollback) tryStep(upTo int) (_ *manifest, next int, _ error) {
	offer := noStep
	m, err := r.dir.newestManifest(r.files, upTo)
	if m != nil {
		offer = report{step: m.step, history: m.history, foreign: r.foreignOwner(m)}
	}
	if err := r.exchange(offer, err); err != nil {
		return nil, 0, err
	}
	if r.reject("there is none to restore", report.lacksStep) {
		return nil, -1, nil
	}
	oldest, newest := slices.MinFunc(r.reports, byStep), slices.MaxFunc(r.reports, byStep)
	differs := func(o report) bool { return o.step != newest.step || o.history != newest.history }
	if r.reject(fmt.Sprintf("step %d is missing or from another history", newest.step), differs) {
		return nil, min(oldest.step, newest.step-1), nil
	}
	if err := r.checkOwners(); err != nil {
		return nil, 0, err
	}

	err = r.verify(m)
	if isDamage(err) {
		offer, err = noStep, nil
	}
	if err := r.exchange(offer, err); err != nil {
		return nil, 0, err
	}
	if r.reject(fmt.Sprintf("step %d is damaged", m.step), report.lacksStep) {
		return nil, m.step - 1, nil
	}
	return m, 0, nil
}

// verify checks that the slices match a step, and that all its blocks are undamaged, also those of other names.
// It sets r.restorer.
func (r *rollback) verify(m *manifest) error {
	entries, err := m.match(r.state)
	if err != nil {
		return err
	}
	entries = append(entries, m.unmatched(r.state)...)
	r.restorer = r.store.newRestorer(entries, r.state)
	return r.restorer.verify(r.ctx)
}

// reject reports whether any rank's report is unfit. If so, it sets r.rejection unless a newer step has set it.
func (r *rollback) reject(reason string, unfit func(report) bool) bool {
	ranks, _ := r.find(unfit)
	if ranks != nil && r.rejection == nil {
		r.rejection = fault.New(errcode.InconsistentData, "no step is common to all ranks: %s on %s; check their directories, or empty all of them to start afresh",
			reason, fault.FormatRanks(ranks)).Blaming(ranks...)
	}
	return ranks != nil
}

// foreignOwner returns the step's owner if this rank may not restore it, and otherwise the zero owner.
func (r *rollback) foreignOwner(m *manifest) owner {
	if r.remapped || r.store.owners[m.owner] || r.comm.mayRestore(m.owner) {
		return owner{}
	}
	return m.owner
}

// checkOwners returns an error if any rank has offered a step that it may not restore.
func (r *rollback) checkOwners() error {
	wrong, offer := r.find(func(o report) bool { return o.foreign.known() })
	if wrong == nil {
		return nil
	}
	return fault.New(errcode.InvalidUsage, "step %d was not saved by %s of this communicator: rank %d of %d has the directory of %s; "+
		"restart with the same ranks and directories, or call RollbackRemapped if the data is replicated or was moved on purpose",
		offer.step, fault.FormatRanks(wrong), offer.rank, r.comm.size, offer.foreign).Blaming(wrong...)
}

// A report is what a rank tells the others in one exchange. It is sent as it lies in memory, so it holds only numbers.
type report struct {
	rank    int
	failure errcode.Code // 0 if the rank has none
	step    int          // -1 if the rank has none
	history history
	// foreign is the step's owner, if the rank may not restore the step.
	foreign owner
	// progress is used only to find an interrupted first step.
	progress progress
}

var noStep = report{step: -1}

func (o report) lacksStep() bool { return o.step < 0 }

func byStep(a, b report) int { return cmp.Compare(a.step, b.step) }

// exchange sends own to all ranks and sets r.reports. If any rank passes a failure, all ranks get an error.
func (r *rollback) exchange(own report, failure error) error {
	own.rank = r.comm.rank
	if failure != nil {
		own.failure = classify(failure).Code
	}
	// Each rank fills its own report and leaves the rest zero, so a bitwise OR gathers them all.
	all := make([]report, r.comm.size)
	all[own.rank] = own
	live, err := r.comm.bitOr(bytesOf(all))
	if err != nil {
		return err
	}
	r.reports = nil
	for _, rank := range live {
		r.reports = append(r.reports, all[rank])
	}
	failed, first := r.find(func(o report) bool { return o.failure != 0 })
	if failed == nil {
		return nil
	}
	if failure == nil {
		failure = fault.New(first.failure, "it failed on %s, whose own error says why", fault.FormatRanks(failed))
	}
	return classify(failure).Blaming(failed...)
}

// shareError returns an error on all ranks if any rank passes a failure.
func (r *rollback) shareError(failure error) error { return r.exchange(report{}, failure) }

// find returns the ranks whose reports pass test, or nil if there are none, and the report of the first.
func (r *rollback) find(test func(report) bool) (ranks []int, first report) {
	for _, o := range r.reports {
		if test(o) {
			if ranks == nil {
				first = o
			}
			ranks = append(ranks, o.rank)
		}
	}
	return ranks, first
}
