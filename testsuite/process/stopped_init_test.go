//go:build linux

package process

import (
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const shortInit = "GOCCL_CONNECT_TIMEOUT=2s"

// Rank 1 comes first, and so serves the rendezvous. Rank 0 comes before it is stopped, and rank 2 after.
func TestStoppedRendezvousIsNamed(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 4)
	server := j.Start(1, "sum")
	awaitSockets(t, server, serverSockets)
	early := j.Start(0, "sum", shortInit)
	awaitSockets(t, early, clientSockets)
	server.Signal(syscall.SIGSTOP)
	procs.Fail(errcode.Timeout, []int{1}, "rank 1, which serves the rendezvous, does not answer", early, j.Start(2, "sum", shortInit))
}

// Rank 1 cannot get ready without rank 2, which has come and is then stopped.
func TestRankStoppedInInitIsNamedAlone(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 3)
	server := j.Start(0, "sum")
	awaitSockets(t, server, serverSockets)
	stopped := j.Start(2, "sum")
	awaitSockets(t, stopped, clientSockets)
	stopped.Signal(syscall.SIGSTOP)
	procs.Fail(errcode.Timeout, []int{2}, "rank 2 of 3", server, j.Start(1, "sum", shortInit))
}
