//go:build linux

package process

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// awaitRendezvous returns once a rank has had time to be taken in: it is connected to the socket of a job.
func awaitRendezvous(t *testing.T, r *procs.Rank) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		table, err := os.ReadFile("/proc/net/unix")
		if err != nil || time.Since(start) > time.Minute {
			t.Fatalf("%s has not come to a rendezvous (%v)", r.Name, err)
		}
		for _, name := range r.Sockets() {
			inode := strings.Trim(strings.TrimPrefix(name, "socket:"), "[]")
			// A connected socket is in state 3, and that of the dialling end has no name.
			if strings.Contains(string(table), " 03 "+inode+"\n") {
				time.Sleep(200 * time.Millisecond)
				return
			}
		}
	}
}

const shortInit = "GOCCL_CONNECT_TIMEOUT=2s"

// Rank 1 comes first, and so serves the rendezvous. Rank 0 comes before it is stopped, and rank 2 after.
func TestStoppedRendezvousIsNamed(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 4)
	server := j.Start(1, "sum")
	awaitRendezvous(t, server)
	early := j.Start(0, "sum", shortInit)
	awaitRendezvous(t, early)
	server.Signal(syscall.SIGSTOP)
	procs.Fail(errcode.Timeout, []int{1}, "rank 1, which serves the rendezvous, does not answer", early, j.Start(2, "sum", shortInit))
}

// Rank 1 cannot get ready without rank 2, which has come and is then stopped.
func TestRankStoppedInInitIsNamedAlone(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 3)
	server := j.Start(0, "sum")
	awaitRendezvous(t, server)
	stopped := j.Start(2, "sum")
	awaitRendezvous(t, stopped)
	stopped.Signal(syscall.SIGSTOP)
	procs.Fail(errcode.Timeout, []int{2}, "rank 2 of 3", server, j.Start(1, "sum", shortInit))
}
