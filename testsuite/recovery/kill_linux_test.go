package recovery

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds")
	}
}

// continuingRoles has the roles that continue after a rank is lost, each with the setting that it needs.
var continuingRoles = map[string]string{"loop": recovering, "large": recovering, "in place": recovering, "alloc": recovering, "shrinking": "GOCCL_RECOVERY_ENABLE=false"}

func TestSurvivorsGoOn(t *testing.T) {
	ranks.Everywhere(t, func(t *testing.T, on string) {
		for name, rounds := range map[string][][]int{
			"one": {{5}}, "rank 0": {{0}}, "two at once": {{1, 6}}, "one after another": {{0}, {1}, {7}, {4}},
		} {
			for role, setting := range continuingRoles {
				if name != "one after another" && (role != "loop" || testing.Short()) {
					continue
				}
				t.Run(name+"/"+role, func(t *testing.T) {
					h := start(t, procs.Pretending(t, on, setting), role)
					for _, victims := range rounds {
						h.signal(syscall.SIGKILL, victims...)
						h.awaitProgress()
					}
					h.finish()
				})
			}
		}
	})
}

// A local peer can prove that a rank has exited, so it needs no majority.
func TestLastRankGoesOn(t *testing.T) {
	for role, setting := range continuingRoles {
		for _, victims := range [][]int{{0}, {1}, {0, 1, 3, 4}} {
			t.Run(fmt.Sprint(role, victims), func(t *testing.T) {
				h := start(t, procs.NewJob(t, len(victims)+1, setting), role)
				h.signal(syscall.SIGKILL, victims...)
				h.awaitProgress()
				h.finish()
			})
		}
	}
}

// A closed socket does not prove that a rank has exited, so a majority is needed. In a tie, the side with the lowest rank has it.
func TestOneOfTwoHosts(t *testing.T) {
	long(t)
	t.Parallel()
	h := start(t, procs.Pretending(t, "ab", recovering), "loop")
	h.signal(syscall.SIGKILL, 1)
	h.awaitProgress()
	h.finish()

	h = start(t, procs.Pretending(t, "ab", recovering), "loop")
	h.signal(syscall.SIGKILL, 0)
	h.awaitFailure(1)
	procs.Fail(errcode.NoQuorum, []int{0}, "cut off", h.all[1])
}

// Every rank is connected to rank 0, and so knows of its exit while the consensus waits for rank 1.
func TestSlowRecoveryMakesNoFullMesh(t *testing.T) {
	long(t)
	procs.TakeTurn(t)
	const size = 64
	h := start(t, procs.NewJob(t, size, recovering, "GOCCL_SHM_DISABLE=true"), "loop")
	h.all[1].Signal(syscall.SIGSTOP)
	h.signal(syscall.SIGKILL, 0)
	time.Sleep(200 * time.Millisecond)
	h.all[1].Signal(syscall.SIGCONT)
	h.awaitProgress()
	var counts []int
	for _, r := range h.ranks(h.live...) {
		counts = append(counts, len(r.Sockets()))
	}
	// The ranks that have led a round of consensus are connected to all.
	slices.Sort(counts)
	if counts[len(counts)/2] >= size-1 {
		t.Errorf("the ranks hold %v sockets", counts)
	}
	h.finish()
}

func TestHealthyConnectionsAreKept(t *testing.T) {
	for _, tls := range []string{"GOCCL_TLS=false", "GOCCL_TLS=true"} {
		h := start(t, procs.Pretending(t, "abcd", recovering, tls, "GOCCL_TOKEN="+procs.Secret), "large")
		before := h.all[0].Sockets()
		for _, victim := range []int{3, 2} {
			h.signal(syscall.SIGKILL, victim)
			h.awaitProgress()
		}
		if after := h.all[0].Sockets(); len(after) >= len(before) || slices.ContainsFunc(after, func(s string) bool { return !slices.Contains(before, s) }) {
			t.Errorf("with %s, rank 0 had %v, and now has %v", tls, before, after)
		}
		h.finish()
	}
}

func TestErrorNamesRankHostAndCall(t *testing.T) {
	for _, fault := range []struct {
		signal syscall.Signal
		phrase string
	}{{syscall.SIGKILL, "rank 2 exited"}, {syscall.SIGSTOP, "rank 2 "}} {
		for _, on := range []string{"bbbb", "aabb", "acbd"} {
			t.Run(fmt.Sprint(fault.signal, "/", on), func(t *testing.T) {
				t.Parallel()
				h := start(t, procs.Pretending(t, on, shortNodeTimeout), "loop")
				h.signal(fault.signal, 2)
				h.awaitFailure(h.live...)
				for _, r := range h.ranks(h.live...) {
					o := r.Outcome()
					wantOutcome(t, o, errcode.RankFailed, []int{2}, "all-reduce #", fault.phrase, "(on host b)")
				}
			})
		}
	}
}

func TestEvictedRankWakesToAnError(t *testing.T) {
	long(t)
	procs.TakeTurn(t)
	for _, on := range []string{"aaaa", "aabb", "abcd"} {
		for _, role := range []string{"alloc", "in place"} {
			t.Run(on+"/"+role, func(t *testing.T) {
				t.Parallel()
				h := start(t, procs.Pretending(t, on, recovering, shortNodeTimeout), role)
				h.signal(syscall.SIGSTOP, 0)
				h.awaitProgress()
				h.all[0].Signal(syscall.SIGCONT)
				h.awaitFailure(0)
				procs.Fail(errcode.RankFailed, []int{0}, "evicted", h.all[0])
				h.finish()
			})
		}
	}
}

// busy computes without a pause, and then fills its links on several communicators, each for longer than the node timeout.
func busy(ctx context.Context) error {
	c, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	limit := 2 * c.Timeouts().Node
	for began := time.Now(); c.Rank() == 1 && time.Since(began) < limit; {
		for i := range 1 << 28 {
			runtime.KeepAlive(i)
		}
	}
	errs := make([]error, 6)
	var running sync.WaitGroup
	for i := range errs {
		child, err := c.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		running.Go(func() {
			data := make([]int64, 1<<19)
			for began := time.Now(); data[0] == 0 && errs[i] == nil; {
				if time.Since(began) > limit {
					data[0] = 1
				}
				errs[i] = ccl.AllReduce(ctx, child, data, data, ccl.Max)
			}
		})
	}
	running.Wait()
	if err := errors.Join(append(errs, c.Barrier(ctx))...); err != nil || len(c.Live()) < c.Size() {
		return fmt.Errorf("%v are left (%w)", c.Live(), err)
	}
	return nil
}

func TestBusyRankIsNotDead(t *testing.T) {
	long(t)
	procs.TakeTurn(t)
	for _, adaptive := range []string{"false", "true"} {
		t.Run("adaptive="+adaptive, func(t *testing.T) {
			t.Parallel()
			procs.Succeed(procs.Pretending(t, "aab", "GOCCL_RECOVERY_ENABLE="+adaptive, "GOCCL_TIMEOUT_ADAPTIVE="+adaptive, shortNodeTimeout, "GOMAXPROCS=1").StartAll("busy")...)
		})
	}
}

func wantOutcome(t *testing.T, o procs.Outcome, code errcode.Code, blamed []int, phrases ...string) {
	t.Helper()
	if o.Code != code || !slices.Equal(o.Ranks, blamed) || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(o.Message, p) }) {
		t.Errorf("got %q, blaming %v; want %s, blaming %v, with %q", o.Message, o.Ranks, code.String(), blamed, phrases)
	}
}
