//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// This file has jobs in which not every rank is connected to every other.

// sparse has enough ranks that some pairs, such as 2 and 5, have no connection.
const sparse = "abcdefgh"

func call(c tuning.Collective, count int) oracle.Call {
	return oracle.Call{Form: oracle.Form{Collective: c}, Type: dtype.I32, Op: ccl.Sum, Count: count}
}

// pausing prints "running", and runs f once it is released.
func pausing(f body) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		fmt.Println("running")
		procs.Hold()
		return f(ctx, c)
	}
}

var tcpRoles = map[string]body{
	"barrier":    pausing(call(tuning.Barrier, 0).Run),
	"all-to-all": pausing(oracle.Call{Form: oracle.Form{Collective: tuning.AllToAll, Uneven: true}, Type: dtype.I32, Op: ccl.Sum, Count: 10}.Run),
	"two barriers": pausing(func(ctx context.Context, c *ccl.Comm) error {
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		return c.Barrier(ctx)
	}),
	"abort": pausing(func(_ context.Context, c *ccl.Comm) error {
		c.Abort()
		return nil
	}),
	"recv from the next": pausing(func(ctx context.Context, c *ccl.Comm) error {
		return ccl.Recv(ctx, c, []int8{0}, (c.Rank()+1)%c.Size())
	}),
	// Each rank takes the next for the root, so all wait and none sends.
	"broadcast from the next": func(ctx context.Context, c *ccl.Comm) error {
		return ccl.Broadcast(ctx, c, []int8{0}, (c.Rank()+1)%c.Size())
	},
	"recv from all": recvFromAll,
	"exchange": func(ctx context.Context, c *ccl.Comm) error {
		shift := call(tuning.Send, 1<<21)
		shift.Tagged, shift.Root = true, 1
		return shift.Run(ctx, c)
	},
	"round trip to rank 1": pausing(func(ctx context.Context, c *ccl.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_, err := c.RoundTrip(ctx, 1)
		return err
	}),
	"reduce":        call(tuning.AllReduce, 1000).Run,
	"count sockets": countSockets,
}

func release(all ...*procs.Rank) {
	for _, r := range all {
		r.Release()
	}
}

func without(all []*procs.Rank, rank int) []*procs.Rank {
	return slices.Concat(all[:rank], all[rank+1:])
}

func TestKilledRankIsNamedByRanksNotConnectedToIt(t *testing.T) {
	for _, role := range []string{"small loop", "large loop"} {
		for _, on := range []string{sparse, "aabbccdd"} {
			all := procs.Pretending(t, on, "GOCCL_ALGO=Ring").Running(role)
			all[2].Signal(syscall.SIGKILL)
			procs.Fail(errcode.RankFailed, []int{2}, "rank 2 exited", without(all, 2)...)
		}
	}
}

// Survivors exit as they fail, so others find their ports closed, and must not blame them.
func TestRankKilledBeforeAnyLinkIsMade(t *testing.T) {
	all := procs.NewJob(t, 16, "GOCCL_SHM_DISABLE=true").Running("all-to-all")
	all[2].Signal(syscall.SIGKILL)
	release(all...)
	procs.Fail(errcode.RankFailed, []int{2}, "rank 2 exited", without(all, 2)...)
}

// A rank dies inside a call in which nobody awaits it. No rank is connected to both it and the late one.
func TestDistantLateRankHidesNoKill(t *testing.T) {
	const killed, late = 4, 15
	all := procs.NewJob(t, 32, "GOCCL_SHM_DISABLE=true", "GOCCL_ALGO=Tree").Running("all-reduce")
	release(without(all, late)...)
	time.Sleep(300 * time.Millisecond)
	all[killed].Signal(syscall.SIGKILL)
	procs.Fail(errcode.RankFailed, []int{killed}, "exited", without(without(all, late), killed)...)
}

// Every rank reaches its timeout at once, and polls every other for its status.
func TestLateRankIsNamedAmongMany(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts many processes")
	}
	all := procs.NewJob(t, 64, "GOCCL_SHM_DISABLE=true", "GOCCL_TIMEOUT=job=2s").Running("barrier")
	release(without(all, 2)...)
	procs.Fail(errcode.Timeout, []int{2}, "rank 2 did not arrive", without(all, 2)...)
}

// The absent rank may complete its first barrier from the messages that wait for it, before it reads of the failure.
func TestAbsentRankIsNamedByAll(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"late": syscall.SIGCONT, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := procs.Pretending(t, sparse, "GOCCL_TIMEOUT=job=1s").Running("two barriers")
			all[2].Signal(signal)
			release(without(all, 2)...)
			procs.Fail(errcode.Timeout, []int{2}, "rank 2 did not arrive", without(all, 2)...)
			all[2].Signal(syscall.SIGCONT)
			procs.Fail(errcode.Timeout, []int{2}, "rank 2 did not arrive", all[2])
		})
	}
}

func TestMismatchWithoutAMessage(t *testing.T) {
	for _, r := range procs.Pretending(t, sparse).StartAll("broadcast from the next") {
		if o := r.Outcome(); o.Code != errcode.Mismatch {
			t.Errorf("%s got %q", r.Name, o.Message)
		}
	}
}

// Only rank 5 is in a call, and it has no connection to rank 2.
func TestAbortIsRelayed(t *testing.T) {
	j := procs.Pretending(t, sparse)
	var all []*procs.Rank
	for number := range j.Size {
		role := "recv from the next"
		if number == 2 {
			role = "abort"
		}
		all = append(all, j.Start(number, role))
	}
	for _, r := range all {
		r.Await("running")
	}
	all[5].Release()
	procs.Succeed(all[2])
	procs.Fail(errcode.Aborted, []int{2}, "rank 2 aborted", all[5])
	procs.Fail(errcode.Aborted, []int{2}, "rank 2 aborted", all[0], all[1], all[3], all[4], all[6], all[7])
}

// recvFromAll has every other rank send its number to rank 0, and exit. Rank 0 then asks for one more.
func recvFromAll(ctx context.Context, c *ccl.Comm) error {
	if c.Rank() != 0 {
		return ccl.Send(ctx, c, slices.Repeat([]int32{int32(c.Rank())}, 30_000), 0)
	}
	got, seen := make([]int32, 30_000), map[int]bool{}
	for {
		var from ccl.Envelope
		if err := ccl.RecvTagged(ctx, c, got, ccl.AnySource, ccl.AnyTag, &from); err != nil {
			return fmt.Errorf("after %d senders: %w", len(seen), err)
		}
		if seen[from.Rank] || slices.Min(got) != int32(from.Rank) || slices.Max(got) != int32(from.Rank) {
			return fmt.Errorf("a wrong message from rank %d", from.Rank)
		}
		seen[from.Rank] = true
	}
}

func TestAnySourceReceivesFromAllThatHaveExited(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := on.job(t, 8).StartAll("recv from all")
		procs.Succeed(all[1:]...)
		procs.Fail(errcode.RankFailed, []int{1, 2, 3, 4, 5, 6, 7}, "after 7 senders", all[0])
	})
}

func TestBothSidesSendLargeBuffersFirst(t *testing.T) {
	for _, setting := range []string{"GOMAXPROCS=1", "GOCCL_TLS=true"} {
		procs.Succeed(procs.Pretending(t, "ab", setting).StartAll("exchange")...)
	}
}

func TestRoundTripNamesARankThatCannotAnswer(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		all := on.job(t, 2).Running("round trip to rank 1")
		all[1].Signal(syscall.SIGSTOP)
		procs.Fail(errcode.Timeout, []int{1}, "rank 1 did not answer", all[0])
	})
}

// forbidMemfd does to this process what some sandboxes do.
func forbidMemfd() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_MEMFD_CREATE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func sumByTCP(ctx context.Context, c *ccl.Comm) error {
	if err := sumAllSizes(ctx, c); err != nil {
		return err
	}
	if !slices.ContainsFunc(procs.Connections(), func(received uint64) bool { return received > 100_000 }) || slices.Max(c.Hosts()) != 0 {
		return fmt.Errorf("on hosts %v, TCP brought %v bytes", c.Hosts(), procs.Connections())
	}
	return nil
}

func TestRankWithoutMemfdUsesTCP(t *testing.T) {
	procs.SkipIfEmulated(t, "there is no seccomp")
	j := procs.NewJob(t, 3)
	procs.Succeed(j.Start(0, "sum"), j.Start(1, "no memfd"), j.Start(2, "sum"))
}

// allToAllRanks is how many ranks make the all-to-all, whose connections grow as the square.
const allToAllRanks = 40

// countSockets prints how many connections it holds after the usual calls, and then after an all-to-all.
func countSockets(ctx context.Context, c *ccl.Comm) error {
	for _, collective := range []tuning.Collective{tuning.AllReduce, tuning.Barrier, tuning.Broadcast, tuning.AllGather, tuning.ReduceScatter} {
		for _, count := range []int{1, 300} {
			if collective == tuning.AllReduce || collective == tuning.Broadcast {
				count *= count
			}
			if err := call(collective, count).Run(ctx, c); err != nil {
				return err
			}
		}
	}
	sub, err := c.Split(ctx, min(c.Rank()/allToAllRanks, 1), 0)
	if err != nil {
		return err
	}
	// No rank dials for the all-to-all, or exits, before all have counted.
	few := len(procs.Connections())
	if err = c.Barrier(ctx); err == nil && c.Rank() < allToAllRanks {
		err = call(tuning.AllToAll, 8000).Run(ctx, sub)
	}
	fmt.Println(few, len(procs.Connections()))
	return errors.Join(err, c.Barrier(ctx))
}

func manyRanks(t *testing.T) int {
	if testing.Short() {
		return 16
	}
	procs.TakeTurn(t)
	return 128
}

func TestManyProcessesOnSharedMemory(t *testing.T) {
	procs.Succeed(procs.NewJob(t, manyRanks(t)).StartAll("reduce")...)
}

func TestManyProcessesHoldFewSockets(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes many ranks to tell few from all")
	}
	n := manyRanks(t)
	all := procs.NewJob(t, n, "GOCCL_SHM_DISABLE=true").StartAll("count sockets")
	// A rank has a data and a control connection to a few peers at each power of two.
	limit, most := 8*bits.Len(uint(n-1)), 0
	for number, r := range all {
		var few, many int
		line := r.Line()
		if _, err := fmt.Sscan(line, &few, &many); err != nil {
			t.Fatalf("%s said %q", r.Name, line)
		}
		most = max(most, few)
		if few > limit || number < allToAllRanks && many <= limit {
			t.Errorf("%s held %d sockets and then %d, want over %d only after an all-to-all", r.Name, few, many, limit)
		}
	}
	t.Logf("before the all-to-all, no rank of %d held over %d sockets", n, most)
	procs.Succeed(all...)
}
