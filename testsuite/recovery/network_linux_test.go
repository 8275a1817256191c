package recovery

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// across starts a loop on hosts of its own.
func across(t *testing.T, layout, role string, env ...string) (*loopJob, []*hosts.Host) {
	t.Helper()
	long(t)
	t.Parallel()
	on := filteredHosts(t, int(slices.Max([]byte(layout))-'a'+1))
	return start(t, procs.Across(t, on, layout, on[0].Address(7000), append([]string{shortNodeTimeout}, env...)...), role), on
}

// filteredHosts returns hosts with an empty chain of rules for what they receive.
func filteredHosts(t *testing.T, n int) []*hosts.Host {
	t.Helper()
	on := hosts.Alike(t, n, hosts.Spec{})
	hosts.Need(t, "nft")
	for _, h := range on {
		shell(t, h, "nft add table inet cut; nft add chain inet cut in '{ type filter hook input priority 0; }'")
	}
	return on
}

func shell(t *testing.T, h *hosts.Host, script string) {
	t.Helper()
	if err := h.Shell(script); err != nil {
		t.Fatal(err)
	}
}

// dropPackets makes the receivers drop all packets that come from the senders.
func dropPackets(t *testing.T, receivers, senders []*hosts.Host) {
	t.Helper()
	var addresses []string
	for _, h := range senders {
		addresses = append(addresses, h.Addr().String())
	}
	for _, h := range receivers {
		shell(t, h, fmt.Sprintf("nft add rule inet cut in ip saddr '{ %s }' drop", strings.Join(addresses, ", ")))
	}
}

func restore(t *testing.T, all ...*hosts.Host) {
	t.Helper()
	for _, h := range all {
		shell(t, h, "nft flush chain inet cut in")
	}
}

// reset ends all connections between two hosts.
func reset(t *testing.T, a, b *hosts.Host) {
	t.Helper()
	out, err := a.Command(t.Context(), "ss", "-HKt", "dst", b.Addr().String()).Output()
	if err != nil || len(out) == 0 {
		t.Skipf("ss -K has ended no connection (%v); the kernel may lack INET_DIAG_DESTROY", err)
	}
}

func TestPartition(t *testing.T) {
	for _, c := range []struct{ layout, role, setting string }{
		{"abcde", "loop", recovering}, {"aabbc", "in place", recovering}, {"abcde", "shrinking", "GOCCL_RECOVERY_ENABLE=false"},
	} {
		t.Run(c.layout+"/"+c.role, func(t *testing.T) {
			h, on := across(t, c.layout, c.role, c.setting)
			few := c.layout[2] - 'a' // the hosts of ranks 0 and 1
			// The ranks are stopped meanwhile. If the second host were cut off late, it would pass the new membership on to the first.
			for _, r := range h.all {
				r.Signal(syscall.SIGSTOP)
			}
			dropPackets(t, on[:few], on[few:])
			dropPackets(t, on[few:], on[:few])
			for _, r := range h.all {
				r.Signal(syscall.SIGCONT)
			}
			h.drop(0, 1)
			h.awaitProgress()
			if c.role != "shrinking" {
				h.awaitFailure(0, 1)
			}
			for _, r := range h.ranks(0, 1) {
				if o := r.Outcome(); o.Code != errcode.NoQuorum {
					t.Errorf("%s got %q, want no quorum", r.Name, o.Message)
				}
			}
			restore(t, on...)
			h.finish()
		})
	}
}

// awaitOneLoss waits for the first loss. It checks that those lost get an error, and that the others go on together.
func (h *loopJob) awaitOneLoss(observer int, suspects ...int) {
	h.t.Helper()
	n := h.next(observer)
	for len(n.Live) == len(h.live) {
		n = h.next(observer)
	}
	lost := slices.DeleteFunc(slices.Clone(h.live), func(rank int) bool { return slices.Contains(n.Live, rank) })
	if len(lost) != 1 || !slices.Contains(suspects, lost[0]) {
		h.t.Fatalf("%v were lost, want one of %v", lost, suspects)
	}
	h.drop(lost...)
	h.awaitFailure(lost...)
	if o := h.all[lost[0]].Outcome(); o.Code != errcode.RankFailed && o.Code != errcode.NoQuorum {
		h.t.Errorf("rank %d got %q", lost[0], o.Message)
	}
	h.drop(observer)
	live := slices.Clone(h.live)
	h.live = n.Live
	for _, rank := range live {
		for n := h.next(rank); !slices.Equal(n.Live, h.live); n = h.next(rank) {
			if len(n.Live) <= len(h.live) {
				h.t.Fatalf("rank %d has %v, want %v", rank, n.Live, h.live)
			}
		}
	}
	h.finish()
}

func TestOneWayCut(t *testing.T) {
	for _, ends := range [][2]int{{0, 1}, {3, 1}} {
		t.Run(fmt.Sprint(ends), func(t *testing.T) {
			h, on := across(t, "abcde", "loop", recovering)
			dropPackets(t, on[ends[0]:][:1], on[ends[1]:][:1])
			h.awaitOneLoss(4, ends[:]...)
		})
	}
}

func TestResetEvictsNobody(t *testing.T) {
	for _, role := range []string{"loop", "in place"} {
		t.Run(role, func(t *testing.T) {
			h, on := across(t, "aabc", role, recovering)
			for range 5 {
				reset(t, on[0], on[1])
				h.awaitProgress()
			}
			h.finish()
		})
	}
}

func TestLinkThatKeepsResettingLosesOneEnd(t *testing.T) {
	h, on := across(t, "abcde", "loop", recovering, "GOCCL_RECOVERY_LIMIT=3")
	reset(t, on[1], on[0])
	flapping := on[1].Command(t.Context(), "sh", "-c", `for i in $(seq 100); do sleep 0.1; ss -HKt dst "$0"; done`, on[0].Addr().String())
	if err := flapping.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = flapping.Wait() })
	h.awaitOneLoss(4, 0, 1)
}

// The link is down for ever longer, until that is too long.
func TestFlappingLink(t *testing.T) {
	h, on := across(t, "abcde", "loop", recovering)
	for down := 50 * time.Millisecond; down < 4*time.Second; down *= 2 {
		dropPackets(t, on[:1], on[1:])
		time.Sleep(down)
		restore(t, on[0])
		time.Sleep(100 * time.Millisecond)
	}
	h.awaitOneLoss(4, 0)
}
