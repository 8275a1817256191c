package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/checkpoint"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) {
	procs.Main(m, map[string]procs.Role{
		"train":   withTrainer(train),
		"shrink":  withTrainer(shrink),
		"grow":    withTrainer(grow),
		"replace": withTrainer(replace),
		"discard": withTrainer(discard),
		"limited": withTrainer(limited),
	})
}

// setting returns the number in an environment variable, or fallback if there is none.
func setting(name string, fallback int) int {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		return fallback
	}
	return n
}

// A trainer is one rank of a program that follows docs/checkpoints.md. It reads these variables:
//
//	DIR    the job's directory, which has a directory for each rank
//	OWN    the number of the directory to open, by default the rank
//	LAST   the last step
//	KEEP   the argument of Prune, by default 2
//	STALL  the step in whose Save the rank waits to be killed
//	TELL   the step after which the rank prints "saved", once
//	REMAP  1 to call RollbackRemapped
type trainer struct {
	c     *ccl.Comm
	store *checkpoint.Store
	own   int
	// shard is 100 times the rank that started it, plus the steps done.
	shard []int64
	// table never changes, so all steps share its block.
	table []float32
	done  int
	told  bool
}

func withTrainer(f func(context.Context, *trainer) error) procs.Role {
	return procs.Joined(func(ctx context.Context, c *ccl.Comm) error {
		t := &trainer{c: c, own: setting("OWN", c.Rank()), shard: []int64{int64(100 * c.Rank())}, table: []float32{1, 2, 3}}
		err := t.open()
		if err != nil {
			return err
		}
		err = f(ctx, t)
		return errors.Join(err, t.store.Close(), t.c.Close())
	})
}

func (t *trainer) open() (err error) {
	t.store, err = checkpoint.Open(filepath.Join(os.Getenv("DIR"), fmt.Sprint("rank", t.own)))
	return err
}

func (t *trainer) state() []checkpoint.Slice {
	return []checkpoint.Slice{checkpoint.Named("shard", t.shard), checkpoint.Named("table", t.table)}
}

// rollBack prints the step and the shard that the rank goes on from.
func (t *trainer) rollBack(ctx context.Context) error {
	rollback := t.store.Rollback
	if setting("REMAP", 0) == 1 {
		rollback = t.store.RollbackRemapped
	}
	done, err := rollback(ctx, t.c, t.state()...)
	if err != nil && !errors.Is(err, checkpoint.ErrNoStep) {
		return err
	}
	t.done = done
	fmt.Println("step", done, "shard", t.shard[0])
	return nil
}

func (t *trainer) trainTo(ctx context.Context, last int) error {
	for step := t.done + 1; step <= last; step++ {
		gradient := []float32{1}
		if err := ccl.AllReduce(ctx, t.c, gradient, gradient, ccl.Sum); err != nil {
			return err
		}
		t.shard[0]++
		saveCtx := ctx
		if step == setting("STALL", -1) {
			saveCtx = &stalling{Context: ctx}
		}
		if err := t.store.Save(saveCtx, step, t.state()...); err != nil {
			return err
		}
		if err := t.store.Prune(setting("KEEP", 2)); err != nil {
			return err
		}
		if step == setting("TELL", -1) && !t.told {
			fmt.Println("saved")
			t.told = true
		}
		t.done = step
	}
	return nil
}

// stalling stops a Save between its first two blocks, where it asks its context for the third time.
type stalling struct {
	context.Context
	asked int
}

func (s *stalling) Err() error {
	s.asked++
	if s.asked == 3 {
		fmt.Println("stalled")
		procs.Hold()
	}
	return nil
}

// train is the loop of the manual.
func train(ctx context.Context, t *trainer) error {
	if err := t.rollBack(ctx); err != nil {
		return err
	}
	return t.trainTo(ctx, setting("LAST", 0))
}

// failAndChange trains until a rank fails, and then takes the communicator that change returns.
// With REOPEN=1 it also opens its directory again.
func (t *trainer) failAndChange(ctx context.Context, change func(context.Context) (*ccl.Comm, error)) error {
	err := train(ctx, t)
	if !errors.Is(err, errcode.RankFailed) {
		return errors.Join(errors.New("no rank failed"), err)
	}
	next, err := change(ctx)
	if err != nil {
		return err
	}
	_ = t.c.Close()
	t.c = next
	if setting("REOPEN", 0) == 0 {
		return nil
	}
	return errors.Join(t.store.Close(), t.open())
}

// shrink goes on without a rank that is killed.
func shrink(ctx context.Context, t *trainer) error {
	if err := t.failAndChange(ctx, t.c.Shrink); err != nil {
		return err
	}
	return train(ctx, t)
}

// replace goes on with the replacement of a rank that is killed.
func replace(ctx context.Context, t *trainer) error {
	if err := t.failAndChange(ctx, t.c.Grow); err != nil {
		return err
	}
	return train(ctx, t)
}

// grow follows the manual's steps for adding ranks with empty directories.
func grow(ctx context.Context, t *trainer) error {
	_, err := t.store.Rollback(ctx, t.c, t.state()...)
	if !errors.Is(err, errcode.InconsistentData) {
		return errors.Join(errors.New("no rank lacks a step"), err)
	}
	t.done = setting("LAST", 0) - 1
	t.shard[0] += int64(t.done)
	return t.trainTo(ctx, t.done+1)
}

// discard saves the last step again, with other data, and leaves out the Rollback after Discard.
func discard(ctx context.Context, t *trainer) error {
	if err := train(ctx, t); err != nil {
		return err
	}
	if err := errors.Join(t.store.Discard(t.done), t.store.Close(), t.open()); err != nil {
		return err
	}
	t.shard[0] = -1
	return t.store.Save(ctx, t.done, t.state()...)
}

// limited is train under a limit on file size that no manifest fits.
func limited(ctx context.Context, t *trainer) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: 100}); err != nil {
		return err
	}
	return train(ctx, t)
}
