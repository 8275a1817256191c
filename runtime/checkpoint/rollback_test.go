package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// storesWith makes a store for each rank.
func storesWith(t *testing.T, steps ...[]int) (stores []*Store) {
	t.Helper()
	for _, own := range steps {
		s := open(t, t.TempDir())
		save(t, s, own...)
		stores = append(stores, s)
	}
	return stores
}

// An outcome is what Rollback gave a rank.
type outcome struct {
	step int
	data []byte
	err  error
}

// rollBack also checks that the communicator stays usable.
func rollBack(t *testing.T, stores ...*Store) []outcome {
	t.Helper()
	outcomes := make([]outcome, len(stores))
	ccltest.Run(t, len(stores), func(ctx context.Context, c *ccl.Comm) error {
		o := &outcomes[c.Rank()]
		o.data = make([]byte, stateSize)
		o.step, o.err = stores[c.Rank()].Rollback(ctx, c, Named("w", o.data))
		return c.Barrier(ctx)
	})
	return outcomes
}

func wantRolledBack(t *testing.T, outcomes []outcome, step int) {
	t.Helper()
	for rank, o := range outcomes {
		if o.err != nil || o.step != step || !bytes.Equal(o.data, stateAt(step)) {
			t.Fatalf("rank %d got step %d (%v), want step %d and its data", rank, o.step, o.err, step)
		}
	}
}

func wantRefused(t *testing.T, outcomes []outcome, code errcode.Code, blamed []int, texts ...string) {
	t.Helper()
	for rank, o := range outcomes {
		if ranks := wantError(t, o.err, code, texts...); !slices.Equal(ranks, blamed) || errors.Is(o.err, ErrNoStep) != (blamed == nil) {
			t.Errorf("rank %d got %v, which blames %v, want %v", rank, o.err, ranks, blamed)
		}
		if o.step != 0 || !bytes.Equal(o.data, make([]byte, stateSize)) {
			t.Errorf("rank %d got step %d, or its slice changed", rank, o.step)
		}
	}
}

func TestRollbackFindsTheNewestCommonStep(t *testing.T) {
	for _, c := range []struct {
		steps [][]int
		want  int
	}{
		{[][]int{{1, 2}}, 2},
		{[][]int{{0}, {0, 1}}, 0},
		{[][]int{{1, 2, 3}, {1, 2}, {2, 3}}, 2},
		{[][]int{{1, 2, 4, 6}, {1, 3, 5, 6}, {1, 2, 3, 7}}, 1},
	} {
		stores := storesWith(t, c.steps...)
		wantRolledBack(t, rollBack(t, stores...), c.want)
		for rank, s := range stores {
			save(t, s, c.want+1)
			wantSteps(t, s, append(slices.DeleteFunc(c.steps[rank], func(step int) bool { return step > c.want }), c.want+1)...)
		}
		wantRolledBack(t, rollBack(t, stores...), c.want+1)
	}
}

func TestRollbackGivesEachHostItsOwnData(t *testing.T) {
	path := t.TempDir()
	ccltest.Job{Hosts: []string{"a", "a", "b"}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		s := open(t, filepath.Join(path, fmt.Sprint(c.Rank())))
		shard := []int64{0}
		for step := range 2 + c.Rank() {
			shard[0] = int64(10*c.Rank() + step)
			must(t, s.Save(ctx, step, Named("shard", shard)))
		}
		step, err := s.Rollback(ctx, c, Named("shard", shard))
		if step != 1 || shard[0] != int64(10*c.Rank()+1) {
			t.Errorf("rank %d has %v at step %d", c.Rank(), shard, step)
		}
		return err
	})
}

func TestRollbackSkipsDamagedSteps(t *testing.T) {
	all := []int{1, 2, 3, 4}
	stores := storesWith(t, all, all, all)
	rewrite(t, fileOf(stores[0], blocksFile, 4), flipLast)
	rewrite(t, fileOf(stores[1], manifestFile, 3), flipLast)
	must(t, os.Remove(fileOf(stores[2], blocksFile, 2)))
	wantRolledBack(t, rollBack(t, stores...), 1)

	rewrite(t, fileOf(stores[1], blocksFile, 1), flipLast)
	wantRefused(t, rollBack(t, stores...), errcode.InconsistentData, []int{1}, "step 1 is damaged on rank 1")
}

func TestRollbackAtTheFirstStart(t *testing.T) {
	wantRefused(t, rollBack(t, storesWith(t, nil, nil)...), errcode.InvalidArgument, nil, "no step is saved on any rank")
}

func TestRollbackWithoutACommonStepKeepsAll(t *testing.T) {
	stores := storesWith(t, []int{1, 3}, nil, []int{2, 4})
	wantRefused(t, rollBack(t, stores...), errcode.InconsistentData, []int{1}, "none to restore on rank 1")
	wantRefused(t, rollBack(t, stores[0], stores[2]), errcode.InconsistentData, []int{0}, "step 4 is missing")
	wantSteps(t, stores[0], 1, 3)
	wantSteps(t, stores[2], 2, 4)
}

func TestRollbackDoesNotMixHistories(t *testing.T) {
	stores := storesWith(t, []int{1, 2}, []int{1}, []int{1, 2})
	wantRolledBack(t, rollBack(t, stores[:2]...), 1)
	// Rank 2 was away, so its step 2 is not the one that the others save now.
	for _, s := range stores[:2] {
		must(t, s.Save(t.Context(), 2, Named("w", stateAt(20))))
	}
	wantRolledBack(t, rollBack(t, stores...), 1)
}

func TestAnAddedRankJoinsTheHistory(t *testing.T) {
	stores := storesWith(t, []int{1}, nil)
	wantRolledBack(t, rollBack(t, stores[0]), 1)
	wantRefused(t, rollBack(t, stores...), errcode.InconsistentData, []int{1})
	save(t, stores[0], 2)
	save(t, stores[1], 2)
	wantRolledBack(t, rollBack(t, stores...), 2)
}

func TestRollbackAfterABackupWasCopiedIn(t *testing.T) {
	stores := storesWith(t, []int{1}, []int{1})
	for _, h := range []history{0, 1, 1<<64 - 1} {
		must(t, os.WriteFile(filepath.Join(stores[0].path, h.name()), nil, 0o666))
	}
	wantRolledBack(t, rollBack(t, stores...), 1)
	save(t, stores[0], 2)
	save(t, stores[1], 2)
	wantRolledBack(t, rollBack(t, stores...), 2)
}

func TestOneRanksFailureReachesAll(t *testing.T) {
	stores := storesWith(t, []int{1, 2}, nil, nil)
	good, misfit, closed := stores[0], stores[1], stores[2]
	must(t, misfit.Save(t.Context(), 1, Named("w", []int8{1})))
	must(t, closed.Close())
	wantRefused(t, rollBack(t, good, misfit), errcode.InvalidArgument, []int{1})
	wantRefused(t, rollBack(t, good, closed), errcode.InvalidUsage, []int{1})
	wantRefused(t, rollBack(t, nil, good, &Store{}), errcode.InvalidArgument, []int{0, 2})
	for _, o := range rollBack(t, good, good) {
		wantError(t, o.err, errcode.InvalidUsage)
	}
	wantSteps(t, good, 1, 2)
	wantRolledBack(t, rollBack(t, good), 2)
}

func TestRollbackRefusesBadArguments(t *testing.T) {
	s := storesWith(t, []int{1})[0]
	_, err := s.Rollback(t.Context(), nil)
	wantError(t, err, errcode.InvalidArgument)
	ccltest.Run(t, 1, func(ctx context.Context, c *ccl.Comm) error {
		_, err := open(t, t.TempDir()).Rollback(ctx, c, Slice{})
		wantError(t, err, errcode.InvalidArgument, "no name")
		return c.Group(ctx, func(g *ccl.Comm) error {
			_, err := s.Rollback(ctx, g)
			wantError(t, err, errcode.InvalidUsage, "group")
			return nil
		})
	})
	ccltest.Run(t, 1, func(_ context.Context, c *ccl.Comm) error {
		var noContext context.Context
		_, err := s.Rollback(noContext, c)
		wantError(t, err, errcode.InvalidArgument)
		return nil
	})
	wantSteps(t, s, 1)
}

// rollBackLosing has rank 0 die after some exchanges, and ranks 1 and 2 go on.
// It returns their outcomes, and whether rank 0 died before the end.
func rollBackLosing(t *testing.T, stores []*Store, exchanges int) (_ []outcome, died bool) {
	t.Helper()
	outcomes := make([]outcome, 3)
	ccltest.Run(t, 3, func(ctx context.Context, c *ccl.Comm) error {
		survivors, err := c.Split(ctx, min(c.Rank(), 1), 0)
		if err != nil {
			return err
		}
		defer survivors.Close()
		o, left := &outcomes[c.Rank()], exchanges
		o.data = make([]byte, stateSize)
		o.step, o.err = stores[c.Rank()].rollback(ctx, rollbackComm{owner{c.Rank(), 3, c.Rank(), 3}, c.Live, func(data []byte) ([]int, error) {
			left--
			if left >= 0 {
				return []int{0, 1, 2}, ccl.AllReduce(ctx, c, data, data, ccl.BitOr)
			}
			if c.Rank() == 0 {
				died = true
				return nil, errors.New("dead")
			}
			return []int{1, 2}, ccl.AllReduce(ctx, survivors, data, data, ccl.BitOr)
		}}, false, []Slice{Named("w", o.data)})
		return nil
	})
	return outcomes[1:], died
}

func TestRollbackGoesOnWithoutADeadRank(t *testing.T) {
	var steps []int
	for exchanges, died := 0, true; died; exchanges++ {
		stores := storesWith(t, []int{1}, []int{1, 2, 3}, []int{1, 2})
		var outcomes []outcome
		outcomes, died = rollBackLosing(t, stores, exchanges)
		step := outcomes[0].step
		wantRolledBack(t, outcomes, step)
		steps = append(steps, step)
		save(t, stores[1], step+1)
		save(t, stores[2], step+1)
		wantRolledBack(t, rollBack(t, stores[1:]...), step+1)
	}
	// Rank 0 holds the others back only if it lives until the step is chosen.
	if want := []int{2, 2, 2, 2, 1, 1, 1}; !slices.Equal(steps, want) {
		t.Errorf("by the moment of death, the steps are %v, want %v", steps, want)
	}
	outcomes, _ := rollBackLosing(t, storesWith(t, []int{1}, nil, nil), 1)
	wantRefused(t, outcomes, errcode.InvalidArgument, nil)
}

func TestRollbackWithRecoveryAfterARankHasGone(t *testing.T) {
	for _, hosts := range [][]string{{"a", "a", "a"}, {"a", "a", "b"}} {
		stores := storesWith(t, []int{1}, []int{1, 2, 3}, []int{1, 2})
		outcomes := make([]outcome, 3)
		job := ccltest.Job{Hosts: hosts, Options: []ccl.Option{ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true")}}
		job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Rank() == 0 {
				return c.Close()
			}
			o := &outcomes[c.Rank()]
			o.data = make([]byte, stateSize)
			o.step, o.err = stores[c.Rank()].Rollback(ctx, c, Named("w", o.data))
			if live := c.Live(); !slices.Equal(live, []int{1, 2}) {
				t.Errorf("rank %d rolled back with ranks %v", c.Rank(), live)
			}
			return c.Barrier(ctx)
		})
		// Rank 0 holds nobody back while it is away, and keeps its step for its return.
		wantRolledBack(t, outcomes[1:], 2)
		wantSteps(t, stores[1], 1, 2)
		wantRolledBack(t, rollBack(t, stores...), 1)
	}
}
