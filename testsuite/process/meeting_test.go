package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// awaitSockets returns once the rank holds that many sockets. One that has
// reached the rendezvous holds 2. One that serves it holds 1 more, and 1 for
// each rank that came, itself included.
func (r *rank) awaitSockets(want int) {
	r.t.Helper()
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(5 * time.Millisecond) {
		links, _ := filepath.Glob(r.proc("fd/*"))
		if len(slices.DeleteFunc(links, func(link string) bool {
			target, _ := os.Readlink(link)
			return !strings.HasPrefix(target, "socket:")
		})) >= want {
			time.Sleep(500 * time.Millisecond) // for the handshake on the last one
			return
		}
	}
	r.t.Fatalf("%s never had %d sockets", r.name, want)
}

func TestRankZeroStartsLast(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	first := j.start(1, "sum")
	first.awaitSockets(4)
	succeed(j.start(0, "sum"), first)
}

func TestInitTwice(t *testing.T) { succeed(newJob(t, 3).startAll("sum twice")...) }

func TestTwoJobsAtOnce(t *testing.T) {
	a, b := newJob(t, 2), newJob(t, 3)
	succeed(a.start(0, "sum"), b.start(0, "sum"), b.start(1, "sum"), a.start(1, "sum"), b.start(2, "sum"))
}

func TestMeetByAddress(t *testing.T) {
	port := 1024 + os.Getpid()%60000 // it only names the meeting; nothing binds it
	j := newJob(t, 2)
	succeed(j.start(0, "sum", "GOCCL_JOB_ID=", fmt.Sprint("GOCCL_COMM_ID=127.0.0.1:", port)),
		j.start(1, "sum", "GOCCL_JOB_ID=", fmt.Sprint("GOCCL_COMM_ID=[::1]:", port)))
}

func TestMeetByIDFromAProcessThatIsNoRank(t *testing.T) {
	j := newJob(t, 3)
	maker := j.start(0, "make id")
	id := maker.line()
	all := j.startAll("use id")
	for number, r := range all {
		if _, err := fmt.Fprintln(r.stdin, id, number, j.size); err != nil {
			t.Fatal(err)
		}
	}
	succeed(append(all, maker)...)
}

func TestDuplicateRank(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	first := j.start(0, "sum")
	first.awaitSockets(4)
	fail(errcode.InvalidUsage, []int{1}, "rank 1 came twice", first, j.start(1, "sum"), j.start(1, "sum"))
}

func TestDifferingSizes(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	first, second := j.start(0, "sum"), j.start(1, "sum")
	first.awaitSockets(2)
	second.awaitSockets(2)
	fail(errcode.Mismatch, []int{2}, "rank 2 came with size 4, ranks 0-1 came with size 3", first, second, j.start(2, "sum", "GOCCL_SIZE=4"))
}

func TestRankThatNeverComes(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	first := j.start(3, "sum")
	first.awaitSockets(4)
	fail(errcode.Timeout, []int{0, 2}, "ranks 0,2 of 4 never came", first, j.start(1, "sum", "GOCCL_CONNECT_TIMEOUT=1"))
}

func TestDifferingSecrets(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, "GOCCL_TOKEN=right")
	first := j.start(0, "sum")
	first.awaitSockets(4)
	fail(errcode.InvalidUsage, nil, "different secrets", j.start(1, "sum", "GOCCL_TOKEN=wrong"))
	fail(errcode.InvalidUsage, nil, "only one end has a secret", j.start(1, "sum", "GOCCL_TOKEN="))
	succeed(first, j.start(1, "sum"))
}

func TestRankKilledWhileMeeting(t *testing.T) {
	for victim, name := range []string{"the server", "a guest"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, 3)
			came := []*rank{j.start(0, "sum")}
			came[0].awaitSockets(4)
			came = append(came, j.start(1, "sum"))
			came[0].awaitSockets(5)
			came[victim].signal(syscall.SIGKILL)
			fail(errcode.RankFailed, []int{victim}, "exited", came[1-victim])
		})
	}
}

func TestServerStoppedWhileMeeting(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	server := j.start(0, "sum")
	server.awaitSockets(4)
	server.signal(syscall.SIGSTOP)
	fail(errcode.Timeout, []int{1}, "the rendezvous did not answer", j.start(1, "sum", "GOCCL_CONNECT_TIMEOUT=300ms"))
}
