//go:build linux

package process

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// These are the sockets that a rank holds once it has reached the rendezvous.
const (
	clientSockets = 3                 // its status server, its listener and its connection to the rendezvous
	serverSockets = clientSockets + 3 // also the rendezvous, the name that reserves its rank, and the server's end of that connection; one more for each client
)

// awaitSockets returns once the rank holds that many sockets.
func awaitSockets(t *testing.T, r *procs.Rank, want int) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(5 * time.Millisecond) {
		if len(r.Sockets()) >= want {
			time.Sleep(500 * time.Millisecond) // for the handshake on the last one
			return
		}
	}
	t.Fatalf("%s never had %d sockets", r.Name, want)
}

func TestRankZeroStartsLast(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 2)
	first := j.Start(1, "sum")
	awaitSockets(t, first, serverSockets)
	procs.Succeed(j.Start(0, "sum"), first)
}

func TestInitTwice(t *testing.T) { procs.Succeed(procs.NewJob(t, 3).StartAll("sum twice")...) }

func TestTwoJobsAtOnce(t *testing.T) {
	a, b := procs.NewJob(t, 2), procs.NewJob(t, 3)
	procs.Succeed(a.Start(0, "sum"), b.Start(0, "sum"), b.Start(1, "sum"), a.Start(1, "sum"), b.Start(2, "sum"))
}

func TestTwoJobsOfOneHostMayInheritOneAddress(t *testing.T) {
	var all []*procs.Rank
	env := []string{"GOCCL_COMM_ID=127.0.0.1:29600", "GOCCL_LOCAL_SIZE=2"} // nothing binds it
	a, b := procs.NewJob(t, 2, env...), procs.NewJob(t, 2, env...)
	for rank := range 2 {
		local := fmt.Sprint("GOCCL_LOCAL_RANK=", rank)
		all = append(all, a.Start(rank, "sum", local, "GOCCL_TOKEN=a"), b.Start(rank, "sum", local, "GOCCL_TOKEN=b"))
	}
	procs.Succeed(all...)
}

func TestJoinByAddress(t *testing.T) {
	port := 1024 + os.Getpid()%60000 // it only names the rendezvous; nothing binds it
	j := procs.NewJob(t, 2)
	procs.Succeed(j.Start(0, "sum", "GOCCL_JOB_ID=", fmt.Sprint("GOCCL_COMM_ID=127.0.0.1:", port)),
		j.Start(1, "sum", "GOCCL_JOB_ID=", fmt.Sprint("GOCCL_COMM_ID=[::1]:", port)))
}

func TestJoinByIDFromAProcessThatIsNoRank(t *testing.T) {
	j := procs.NewJob(t, 3)
	maker := j.Start(0, "make id", "GOCCL_SOCKET_IFNAME==lo")
	id := maker.Line()
	all := j.StartAll("use id")
	for number, r := range all {
		r.Tell(id, number, j.Size)
	}
	procs.Succeed(all...)
	procs.Succeed(maker)
}

func TestDuplicateRank(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 3)
	first := j.Start(0, "sum")
	awaitSockets(t, first, serverSockets)
	procs.Fail(errcode.InvalidUsage, []int{1}, "rank 1 came twice", first, j.Start(1, "sum"), j.Start(1, "sum"))
}

func TestDifferingSizes(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 3)
	first, second := j.Start(0, "sum"), j.Start(1, "sum")
	awaitSockets(t, first, clientSockets)
	awaitSockets(t, second, clientSockets)
	procs.Fail(errcode.Mismatch, []int{2}, "rank 2 came with size 4, ranks 0-1 came with size 3", first, second, j.Start(2, "sum", "GOCCL_SIZE=4"))
}

func TestRankThatNeverJoins(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 4)
	first := j.Start(3, "sum")
	awaitSockets(t, first, serverSockets)
	procs.Fail(errcode.Timeout, []int{0, 2}, "ranks 0,2 of 4 never came", first, j.Start(1, "sum", "GOCCL_CONNECT_TIMEOUT=1"))
}

func TestRendezvousOutOfDescriptors(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, spareDescriptors)
	server := j.Start(0, "few descriptors")
	awaitSockets(t, server, serverSockets)
	early := j.Start(1, "sum")
	awaitSockets(t, server, serverSockets+1)
	for rank := 2; rank < j.Size; rank++ {
		j.Start(rank, "sum")
	}
	procs.Fail(errcode.System, []int{0}, "too many open files; raise ulimit -n", server, early)
}

func TestDifferingSecrets(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 2, "GOCCL_TOKEN=right")
	first := j.Start(0, "sum")
	awaitSockets(t, first, serverSockets)
	procs.Fail(errcode.InvalidUsage, nil, "different secrets", j.Start(1, "sum", "GOCCL_TOKEN=wrong"))
	procs.Fail(errcode.InvalidUsage, nil, "only one end has a secret", j.Start(1, "sum", "GOCCL_TOKEN="))
	procs.Succeed(first, j.Start(1, "sum"))
}

func TestRankKilledAtTheRendezvous(t *testing.T) {
	for victim, name := range []string{"the server", "a client"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := procs.NewJob(t, 3)
			arrived := []*procs.Rank{j.Start(0, "sum")}
			awaitSockets(t, arrived[0], serverSockets)
			arrived = append(arrived, j.Start(1, "sum"))
			awaitSockets(t, arrived[0], serverSockets+1)
			arrived[victim].Signal(syscall.SIGKILL)
			procs.Fail(errcode.RankFailed, []int{victim}, "exited", arrived[1-victim])
		})
	}
}

func TestServerStoppedAtTheRendezvous(t *testing.T) {
	t.Parallel()
	j := procs.NewJob(t, 2)
	server := j.Start(0, "sum")
	awaitSockets(t, server, serverSockets)
	server.Signal(syscall.SIGSTOP)
	procs.Fail(errcode.Timeout, []int{0}, "which serves the rendezvous, does not answer", j.Start(1, "sum", "GOCCL_CONNECT_TIMEOUT=300ms"))
}
