//go:build linux

package network

import (
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// On a slow link, the root's kernel still holds much of the data when the root exits.
func TestRootExitsBeforeItsDataHasArrived(t *testing.T) {
	long(t)
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{Rate: 100e6})
	for _, collective := range []tuning.Collective{tuning.Broadcast, tuning.Scatter, tuning.Send} {
		all := procs.Across(t, on, "abc", on[0].Address(port)).StartAll("call and exit")
		for _, r := range all {
			r.Tell(int(collective))
		}
		procs.Succeed(all...)
	}
}

// The killed rank's host also offers a dead end, which must neither delay the error nor change whom it names.
func TestKilledRankIsNamedAcrossHosts(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{Docker: true, DeadEnd: true})
	all := procs.Across(t, on, "abcab", on[0].Address(port)).Running("pause")
	all[2].Signal(syscall.SIGKILL)
	for _, r := range all {
		r.Release()
	}
	procs.Fail(errcode.RankFailed, []int{2}, "rank 2 exited", all[0], all[1], all[3], all[4])
}

func TestSilentHostIsNamedAtTheJobTimeout(t *testing.T) {
	long(t)
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{})
	all := procs.Across(t, on, "abc", on[0].Address(port), "GOCCL_TIMEOUT=job=1s").Running("loop")
	shell(t, on[2], "ip link set dev eth0 down")
	procs.Fail(errcode.Timeout, []int{2}, "rank 2", all[0], all[1])
	wantError(t, all[2], errcode.Timeout)
}
