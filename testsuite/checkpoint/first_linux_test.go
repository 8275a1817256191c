package checkpoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestKillInTheFirstCheckpointStartsAfresh(t *testing.T) {
	d := newDisk(t)
	for _, victims := range [][]int{{2}, {0, 1, 3}, {0, 1, 2, 3}, {0}} {
		d.killInSave(4, 0, 1, victims)
	}
	d.train(4, 0, 2)
	d.train(4, 2, 3)
}

func TestALostDirectoryNeverStartsAfresh(t *testing.T) {
	losses := map[string]func(string) error{
		"directory": os.RemoveAll,
		"steps": func(dir string) error {
			files, err := filepath.Glob(filepath.Join(dir, "step-*"))
			for _, file := range files {
				must(t, os.Remove(file))
			}
			return err
		},
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			for _, last := range []int{1, 3} {
				d := newDisk(t)
				d.train(3, 0, last)
				must(t, lose(d.of(1)))
				for range 2 { // The first refusal must not prepare the way for a fresh start.
					d.refused(3, "*.manifest", errcode.InconsistentData, []int{1}, "none to restore on rank 1")
				}
			}
		})
	}
}

// With recovery on, the others save real checkpoints, although rank 1 never saves any.
func TestCheckpointsWithoutADeadRankAreKept(t *testing.T) {
	d := newDisk(t)
	survivors, kill := startStalling(d.job(3, 4, "GOCCL_RECOVERY_ENABLE=true", "KEEP=1"), "train", 0, 1, 1)
	kill()
	procs.Succeed(survivors...)
	d.refused(3, "*.manifest", errcode.InconsistentData, []int{1}, "none to restore on rank 1")
}

func TestAFirstCheckpointWithoutADeadRankIsKept(t *testing.T) {
	d := newDisk(t)
	job := d.job(3, 1, "GOCCL_RECOVERY_ENABLE=true")
	all := []*procs.Rank{job.Start(0, "train"), job.Start(1, "train", "LAST=0"), job.Start(2, "train")}
	resumed(all, 0, 0, 1, 2)
	procs.Succeed(all...)
	d.refused(3, "*.manifest", errcode.InconsistentData, []int{1}, "none to restore on rank 1")
}

func TestKillInAnAddedRanksFirstSaveKeepsTheSteps(t *testing.T) {
	d := newDisk(t)
	d.train(1, 0, 1)
	job := d.job(2, 2, "KEEP=1")
	old, added := job.Start(0, "grow"), job.Start(1, "grow", "STALL=2")
	added.Await("stalled")
	procs.Succeed(old)
	must(t, added.Cmd.Process.Kill())
	_ = added.Cmd.Wait()
	d.refused(2, "*.manifest", errcode.InconsistentData, []int{1}, "none to restore on rank 1")
}
