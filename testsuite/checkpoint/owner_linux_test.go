package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/runtime/checkpoint"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestFewerRanksAreRefused(t *testing.T) {
	d := newDisk(t)
	d.train(4, 0, 3)
	d.refused(2, "*", errcode.InvalidUsage, []int{0, 1}, "rank 0 of 2 has the directory of rank 0 of 4")
	d.refused(1, "*", errcode.InvalidUsage, []int{0}, "rank 0 of 1 has the directory of rank 0 of 4")
	d.train(4, 3, 4)
}

func TestSwappedDirectoriesAreRefused(t *testing.T) {
	d := newDisk(t)
	d.train(4, 0, 3)
	d.swap(1, 2)
	d.refused(4, "*", errcode.InvalidUsage, []int{1, 2}, "rank 1 of 4 has the directory of rank 2 of 4")
	d.swap(1, 2)
	d.train(4, 3, 4)
}

func TestACopyOfAnotherRanksDirectoryIsRefused(t *testing.T) {
	d := newDisk(t)
	d.train(2, 0, 3)
	must(t, os.CopyFS(d.of(2), os.DirFS(d.of(1))))
	d.refused(3, "*", errcode.InvalidUsage, upTo(3), "rank 0 of 3 has the directory of rank 0 of 2")
}

// Each pair of ranks rolls back on a communicator of its own, so both have a rank 0 and a rank 1.
func TestSwappedGroupsAreRefused(t *testing.T) {
	d := newDisk(t)
	run := func(check func(*ccl.Comm, *checkpoint.Store, error) error) {
		ccltest.Run(t, 4, func(ctx context.Context, c *ccl.Comm) error {
			pair, err := c.Split(ctx, c.Rank()/2, 0)
			if err != nil {
				return err
			}
			defer pair.Close()
			store, err := checkpoint.Open(d.of(c.Rank()))
			if err != nil {
				return err
			}
			defer store.Close()
			_, err = store.Rollback(ctx, pair)
			return check(c, store, err)
		})
	}
	run(func(_ *ccl.Comm, store *checkpoint.Store, _ error) error { return store.Save(t.Context(), 1) })
	run(func(_ *ccl.Comm, _ *checkpoint.Store, err error) error { return err })
	d.swap(0, 2)
	d.swap(1, 3)
	run(func(c *ccl.Comm, _ *checkpoint.Store, err error) error {
		ranks.Want(t, err, errcode.InvalidUsage, []int{0, 1}, fmt.Sprintf("(job rank %d of 4)", 2-c.Rank()/2*2))
		return nil
	})
}

func TestRemappedDirectories(t *testing.T) {
	d := newDisk(t)
	d.train(4, 0, 3)
	d.swap(1, 3)
	for step, env := range []string{"REMAP=1", "REMAP=0"} { // The first save records the new ranks.
		all := d.job(2, 4+step, env).StartAll("train")
		resumed(all, 3+step, 0, 3)
		procs.Succeed(all...)
	}
}

func TestShrink(t *testing.T) {
	for _, env := range []string{"REOPEN=0", "REOPEN=1"} {
		t.Run(env, func(t *testing.T) {
			d := newDisk(t)
			survivors, kill := startStalling(d.job(4, 5, env), "shrink", 0, 3, 1)
			kill()
			resumed(survivors, 3, 0, 2, 3)
			procs.Succeed(survivors...)

			// The survivors' directories are now a whole checkpoint of three ranks.
			job := d.job(3, 6)
			again := []*procs.Rank{job.Start(0, "train"), job.Start(1, "train", "OWN=2"), job.Start(2, "train", "OWN=3")}
			resumed(again, 5, 0, 2, 3)
			procs.Succeed(again...)
		})
	}
}

func TestReplacementRank(t *testing.T) {
	for _, env := range []string{"REOPEN=0", "REOPEN=1"} {
		t.Run(env, func(t *testing.T) {
			d := newDisk(t)
			job := d.job(3, 5, env)
			all, kill := startStalling(job, "replace", 0, 3, 1)
			kill()
			all = append(all, job.Start(1, "train"))
			resumed(all, 2, 0, 2, 1)
			procs.Succeed(all...)
			d.train(3, 5, 6)
		})
	}
}

func TestAddedRanks(t *testing.T) {
	d := newDisk(t)
	d.train(2, 0, 3)
	procs.Succeed(d.job(4, 4).StartAll("grow")...)
	d.refused(2, "*", errcode.InvalidUsage, []int{0, 1}, "rank 0 of 4")
	d.train(4, 4, 5)
}

// GrowByID makes a new job, in which rank 2 of the old one is rank 1.
func TestAnOpenStoreFollowsItsRankThroughShrinkAndGrowByID(t *testing.T) {
	d := newDisk(t)
	d.train(3, 0, 2)
	id, err := ccl.NewUniqueID(t.Context(), ccl.WithParam("GOCCL_SOCKET_IFNAME", "lo"))
	must(t, err)
	ccltest.Run(t, 3, func(ctx context.Context, c *ccl.Comm) error {
		store, err := checkpoint.Open(d.of(c.Rank()))
		if err != nil {
			return err
		}
		defer store.Close()
		_, err = store.Rollback(ctx, c)
		if err != nil || c.Rank() == 1 {
			return err
		}
		smaller, err := c.Shrink(ctx)
		if err != nil {
			return err
		}
		defer smaller.Close()
		grown, err := smaller.GrowByID(ctx, 2, id)
		if err != nil {
			return err
		}
		defer grown.Close()
		shard := []int64{0}
		_, err = store.Rollback(ctx, grown, checkpoint.Named("shard", shard))
		if shard[0] != int64(100*c.Rank()+2) {
			return errors.Join(fmt.Errorf("the shard is %d", shard[0]), err)
		}
		return err
	}, ccl.WithParam("GOCCL_SOCKET_IFNAME", "lo"), ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true"))
}
