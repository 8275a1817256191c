//go:build linux

package observe

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/monitor"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// slowRank is the rank that holds up a halo exchange.
const slowRank = 2

// halo exchanges with both neighbours in a ring for ever. Each wait is far shorter than a stall. Every rank also has a receive open.
func halo(started bool) procs.Body {
	return func(ctx context.Context, c *ccl.Comm) (err error) {
		const stopTag = 9
		left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
		edge, fromLeft, fromRight := make([]float64, 64), make([]float64, 64), make([]float64, 64)
		exchange := func(g *ccl.Comm) error {
			return errors.Join(ccl.Recv(ctx, g, fromLeft, left), ccl.Recv(ctx, g, fromRight, right), ccl.Send(ctx, g, edge, left), ccl.Send(ctx, g, edge, right))
		}
		c.Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged(ctx, g, make([]int8, 1), left, stopTag, nil) })
		announce(c)
		for err == nil {
			if c.Rank() == slowRank {
				time.Sleep(20 * time.Millisecond)
			}
			if started {
				err = c.Start(ctx, exchange).Wait()
			} else {
				err = c.Group(ctx, exchange)
			}
		}
		return err
	}
}

// wrongTag has rank 0 send tag 4 and wait for an answer, while rank 1 waits for tag 5. Other ranks wait for rank 1.
func wrongTag(ctx context.Context, c *ccl.Comm) error {
	message := []int32{7}
	announce(c)
	switch c.Rank() {
	case 0:
		return errors.Join(ccl.SendTagged(ctx, c, message, 1, 4), ccl.Recv(ctx, c, message, 1))
	case 1:
		return ccl.RecvTagged(ctx, c, message, 0, 5, nil)
	}
	return ccl.Recv(ctx, c, message, 1)
}

// mixedCycle has rank 0 in a barrier, rank 1 in a long send to rank 0, and rank 2 in a receive from rank 1.
func mixedCycle(ctx context.Context, c *ccl.Comm) error {
	announce(c)
	switch c.Rank() {
	case 0:
		return c.Barrier(ctx)
	case 1:
		return ccl.SendTagged(ctx, c, make([]byte, 1<<20), 0, 3)
	}
	return ccl.Recv(ctx, c, make([]byte, 1), 1)
}

// flood has rank 0 send far more than rank 1, which is in a barrier, can hold.
func flood(ctx context.Context, c *ccl.Comm) (err error) {
	announce(c)
	for message := make([]byte, 16<<10); c.Rank() == 0 && err == nil; {
		err = ccl.Send(ctx, c, message, 1)
	}
	if err != nil {
		return err
	}
	return c.Barrier(ctx)
}

// openReceive has rank 1 wait for rank 0, which computes while it has a receive from rank 1 open.
func openReceive(ctx context.Context, c *ccl.Comm) error {
	announce(c)
	if c.Rank() == 1 {
		return ccl.Recv(ctx, c, make([]byte, 1), 0)
	}
	c.Start(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, make([]byte, 1), 1) })
	procs.Hold()
	return c.Barrier(ctx)
}

// onBothTransports runs f with a job on shared memory, and with one on TCP that has recovery on.
func onBothTransports(t *testing.T, size int, env []string, f func(t *testing.T, j *procs.Job)) {
	t.Run("shm", func(t *testing.T) {
		t.Parallel()
		f(t, procs.NewJob(t, size, env...))
	})
	t.Run("tcp", func(t *testing.T) {
		t.Parallel()
		f(t, procs.Pretending(t, "abcdefgh"[:size], append([]string{"GOCCL_RECOVERY_ENABLE=true"}, env...)...))
	})
}

// findings returns a condition that holds if the job has just such findings, in that order.
func findings(each ...func(monitor.Job) bool) func(monitor.Job) bool {
	return func(job monitor.Job) bool {
		return slices.EqualFunc(job.Findings, each, func(f monitor.Finding, holds func(monitor.Job) bool) bool {
			return holds(monitor.Job{Findings: []monitor.Finding{f}})
		})
	}
}

func TestMonitorFollowsShortWaitsToTheSlowRank(t *testing.T) {
	for _, role := range []string{"halo", "started halo"} {
		t.Run(role, func(t *testing.T) {
			onBothTransports(t, 6, nil, func(t *testing.T, j *procs.Job) {
				id, _ := start(j, role)
				await(t, &monitor.Monitor{Job: id}, func(job monitor.Job) bool {
					return states(job) == "waiting waiting computing waiting waiting waiting" &&
						finding(monitor.KindSlow, []int{slowRank}, "ranks 0-1,3-5 have waited for it", "ranks 0,4-5 through other ranks")(job)
				})
				eventually(t, func() error {
					return prints(command(t, nil, "--job", id), `^! rank 2 \(pid \d+ on \S+\) is slow`, `^1 .* waiting .*; waits \d+% of the time, most for rank 2$`)
				})
			})
		})
	}
}

const (
	heldTag4 = "rank 1 waits for tag 5 from rank 0, and holds an unreceived message from rank 0 with tag 4"
	isFull   = "rank 1 has stopped taking in messages"
)

var smallBuffer = []string{"GOCCL_UNEXPECTED_MAX=1MiB"}

func TestMonitorExplainsStuckMessages(t *testing.T) {
	for role, c := range map[string]struct {
		size  int
		wants func(monitor.Job) bool
	}{
		"wrong tag": {3, findings(
			finding(monitor.KindDeadlock, []int{0, 1}, "deadlock: ", "in recv with rank 1 on", "in recv with rank 0 and tag 5", "also holds up rank 2"),
			finding(monitor.KindUnreceived, []int{0, 1}, heldTag4))},
		"mixed cycle": {3, finding(monitor.KindDeadlock, []int{0}, "deadlock: ", "in barrier #1", "in send with rank 0 and tag 3")},
		"flood": {2, findings(
			finding(monitor.KindDeadlock, []int{1}, "in barrier #1", "in send with rank 1"),
			finding(monitor.KindBufferFull, []int{1}, isFull, "GOCCL_UNEXPECTED_MAX"))},
		"open receive": {2, func(job monitor.Job) bool {
			return states(job) == "computing waiting" && finding(monitor.KindBehind, []int{0}, "has made no call")(job)
		}},
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			onBothTransports(t, c.size, smallBuffer, func(t *testing.T, j *procs.Job) {
				id, _ := start(j, role)
				await(t, &monitor.Monitor{Job: id}, c.wants)
			})
		})
	}
}

func TestTimeoutExplainsStuckMessages(t *testing.T) {
	for role, c := range map[string]struct {
		size    int
		phrases []string
	}{
		"wrong tag":   {3, []string{heldTag4, "; deadlock: rank ", "waits in recv with tag 5 for rank 0", "waits in recv for rank 1"}},
		"mixed cycle": {3, []string{"; deadlock: rank ", "waits in barrier #1 for rank ", "waits in send with tag 3 for rank 0"}},
		"flood":       {2, []string{"; deadlock: rank ", isFull, "GOCCL_UNEXPECTED_MAX"}},
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			onBothTransports(t, c.size, append([]string{"GOCCL_TIMEOUT=job=2s"}, smallBuffer...), func(t *testing.T, j *procs.Job) {
				_, all := start(j, role)
				// With recovery on, a rank may see only that another has failed and exited.
				var texts []string
				for _, r := range all {
					if o := r.Outcome(); o.Code == errcode.Timeout {
						texts = append(texts, o.Message)
					}
				}
				if !slices.ContainsFunc(texts, func(text string) bool { return hasAll(text, c.phrases...) }) {
					t.Errorf("no timeout has %q:\n%s", c.phrases, strings.Join(texts, "\n"))
				}
				t.Log(texts)
			})
		})
	}
}

func TestAnOpenReceiveMakesNoDeadlock(t *testing.T) {
	onBothTransports(t, 2, []string{"GOCCL_TIMEOUT=job=1s"}, func(t *testing.T, j *procs.Job) {
		_, all := start(j, "open receive")
		if o := all[1].Outcome(); o.Code != errcode.Timeout || !slices.Equal(o.Ranks, []int{0}) || strings.Contains(o.Message, "deadlock") {
			t.Errorf("got %+v", o)
		}
	})
}

func TestWarningTellsOfADeadlock(t *testing.T) {
	onBothTransports(t, 2, []string{"GOCCL_TIMEOUT=op=300ms", "GOCCL_DEBUG=NONE"}, func(t *testing.T, j *procs.Job) {
		id, _ := start(j, "wrong tag")
		await(t, &monitor.Monitor{Job: id}, func(job monitor.Job) bool {
			return !slices.ContainsFunc(job.Ranks, func(r monitor.Rank) bool {
				if r.Report == nil || len(r.Report.Warnings) == 0 {
					return true
				}
				text := r.Report.Warnings[len(r.Report.Warnings)-1].Text
				return strings.Count(text, heldTag4) != 1 || !strings.Contains(text, "deadlock")
			})
		})
	})
}

// poll has rank 1 give up quickly on tag 5, after rank 0's message with tag 4 has come.
func poll(ctx context.Context, c *ccl.Comm) error {
	message := []int32{7}
	if c.Rank() == 0 {
		return errors.Join(ccl.SendTagged(ctx, c, message, 1, 4), ccl.Send(ctx, c, message, 1), c.Barrier(ctx))
	}
	if err := ccl.Recv(ctx, c, message, 0); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, 80*time.Millisecond)
	defer cancel()
	return errors.Join(ccl.RecvTagged(brief, c, message, 0, 5, nil), c.Barrier(ctx))
}

func TestAShortDeadlineShowsTheWrongTag(t *testing.T) {
	onBothTransports(t, 2, nil, func(t *testing.T, j *procs.Job) {
		all := j.StartAll("poll")
		if o := all[1].Outcome(); o.Code != errcode.Timeout || !strings.Contains(o.Message, heldTag4) {
			t.Errorf("got %+v", o)
		}
		procs.Succeed(all[0])
	})
}
