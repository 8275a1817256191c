package checkpoint

import (
	"maps"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestPruneToOneStepLeavesACommonStep(t *testing.T) {
	d := newDisk(t)
	d.killInSave(2, 0, 3, []int{1}, "KEEP=1")
	d.train(2, 2, 4)
}

// Rank 1 keeps the step 2 that rank 0 discards, so a second step 2 on rank 0 would pass for its match.
func TestSaveAfterDiscardNeedsARollback(t *testing.T) {
	d := newDisk(t)
	job := d.job(2, 2)
	all := []*procs.Rank{job.Start(0, "discard"), job.Start(1, "train")}
	resumed(all, 0, 0, 1)
	procs.Fail(errcode.InvalidUsage, nil, "call Rollback", all[0])
	procs.Succeed(all[1])
	d.train(2, 1, 3)
}

func TestLimitOnFileSizeIsNamed(t *testing.T) {
	d := newDisk(t)
	d.train(2, 0, 2)
	before := d.files("step-*")
	all := d.job(2, 3).StartAll("limited")
	resumed(all, 2, 0, 1)
	procs.Fail(errcode.System, nil, "RLIMIT_FSIZE (ulimit -f) is 100 bytes", all...)
	if !maps.Equal(before, d.files("step-*")) {
		t.Error("the steps changed")
	}
	d.train(2, 2, 3)
}
