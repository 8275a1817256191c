package recovery

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// This file has faults of the network, between hosts whose ranks are all healthy.

var outageNode = flag.Duration("node", 5*time.Second, "the node timeout of TestShortOutageEvictsNobody")

// TCP retransmits after 3 and 6.2 seconds, or after 25.4 and 51, so it would not notice the end
// of the outage in time by itself.
func TestShortOutageEvictsNobody(t *testing.T) {
	for name, scripts := range map[string][2]string{
		"dropped":   {"nft add rule inet cut in iifname eth0 drop", "nft flush chain inet cut in"},
		"link down": {"ip link set dev eth0 down", "ip link set dev eth0 up"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAndWithoutRecovery(t, func(t *testing.T, setting string) {
				h, on := across(t, "aabbcde", "loop", setting, fmt.Sprintf("GOCCL_TIMEOUT=op=1s,node=%v", *outageNode), "GOCCL_DEBUG=NONE")
				// One script times the outage, so that a crowded machine does not lengthen it much.
				outage := max(*outageNode*4/5, *outageNode-2*time.Second)
				shell(t, on[1], fmt.Sprintf("%s; sleep %.1f; %s", scripts[0], outage.Seconds(), scripts[1]))
				h.finish()
			})
		})
	}
}

// busiestConnection returns the two ports of the connection on which a host has sent most.
func busiestConnection(t *testing.T, h *hosts.Host) (local, remote string) {
	t.Helper()
	out, err := h.Command(t.Context(), "ss", "-HtinO", "state", "established").Output()
	if err != nil {
		t.Fatal(err)
	}
	most := 0
	for _, m := range regexp.MustCompile(`:(\d+) +\S+:(\d+) .*bytes_acked:(\d+)`).FindAllStringSubmatch(string(out), -1) {
		if sent, _ := strconv.Atoi(m[3]); sent > most {
			local, remote, most = m[1], m[2], sent
		}
	}
	if most == 0 {
		t.Fatalf("no connection has carried anything:\n%s", out)
	}
	return local, remote
}

func TestConnectionWhosePacketsVanish(t *testing.T) {
	withAndWithoutRecovery(t, func(t *testing.T, setting string) {
		h, on := across(t, "ab", "large", setting, "GOCCL_TIMEOUT=node=3s,job=20s")
		local, remote := busiestConnection(t, on[1])
		shell(t, on[1], fmt.Sprintf("nft add rule inet cut in tcp sport %s tcp dport %s drop", remote, local))
		if setting == recovering {
			h.awaitProgress()
			h.finish()
			return
		}
		h.awaitFailure(0, 1)
		procs.Fail(errcode.Remote, []int{0, 1}, "packets vanish", h.all...)
	})
}

// What the host sends still arrives, and to it all the others look silent.
func TestHostThatStopsReceivingIsBlamedByAll(t *testing.T) {
	const layout = "aaabbbcccddd"
	for _, c := range []struct {
		host              int
		recovery, timeout string
	}{
		{1, "GOCCL_RECOVERY_ENABLE=false", "node=3s"}, {0, "GOCCL_RECOVERY_ENABLE=false", "node=3s"},
		{3, "GOCCL_RECOVERY_ENABLE=false", "job=2s"}, {2, recovering, "node=3s"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			h, on := across(t, layout, "loop", c.recovery, "GOCCL_TIMEOUT="+c.timeout, "GOCCL_BUFFSIZE=1M")
			cutOff := []int{3 * c.host, 3*c.host + 1, 3*c.host + 2}
			shell(t, on[c.host], "nft add rule inet cut in iifname eth0 drop")
			failing := slices.Clone(h.live)
			if c.recovery == recovering {
				h.drop(cutOff...)
				h.awaitProgress()
				failing = cutOff
			}
			h.awaitFailure(failing...)
			for _, r := range h.ranks(failing...) {
				o := r.Outcome()
				if len(o.Ranks) == 0 || slices.ContainsFunc(o.Ranks, func(rank int) bool { return !slices.Contains(cutOff, rank) }) {
					t.Errorf("%s blames %v, want some of %v: %s", r.Name, o.Ranks, cutOff, o.Message)
				}
			}
			if c.recovery == recovering {
				h.finish()
			}
		})
	}
}

// countShrinks shrinks as often as it is told. Each new communicator must be sound unless a connection of its own is reset.
func countShrinks(ctx context.Context, c *ccl.Comm) error {
	fmt.Println("running")
	var times int
	if _, err := fmt.Scan(&times); err != nil {
		return err
	}
	size := c.Size()
	for range times {
		next, err := c.Shrink(ctx)
		if err = errors.Join(err, c.Close()); err != nil {
			return err
		}
		c = next
		if c.Size() != size {
			return fmt.Errorf("only %v are left", c.JobRanks())
		}
	}
	fmt.Println("shrunk")
	procs.Hold()
	return errors.Join(c.Barrier(ctx), c.Close())
}

// A rank that needed one Shrink more or fewer than the others would wait for ever, or fail the last barrier.
func TestResetsDoNotDisturbShrink(t *testing.T) {
	long(t)
	t.Parallel()
	on := hosts.Alike(t, 4, hosts.Spec{})
	all := procs.Across(t, on, "abcd", on[0].Address(7000), "GOCCL_RECOVERY_TIMEOUT=20s", "GOCCL_BUFFSIZE=256K").Running("count shrinks")
	reset(t, on[0], on[1])
	resetting, stop := context.WithCancel(t.Context())
	defer stop()
	script := `for i in $(seq 1000); do sleep 0.02; ss -HKt state established dst "$0"; done`
	resets := on[0].Command(resetting, "sh", "-c", script, strings.TrimSuffix(on[0].Addr().String(), "1")+"0/24")
	if err := resets.Start(); err != nil {
		t.Fatal(err)
	}
	for _, r := range all {
		r.Tell(500)
	}
	for _, r := range all {
		r.Await("shrunk")
	}
	stop()
	_ = resets.Wait()
	time.Sleep(200 * time.Millisecond) // for the script's last child to end
	procs.Succeed(all...)
}

func passMessage(ctx context.Context, c *ccl.Comm, bytes, from, to int) error {
	switch c.Rank() {
	case from:
		return ccl.Send(ctx, c, make([]byte, bytes), to)
	case to:
		return ccl.Recv(ctx, c, make([]byte, bytes), from)
	}
	return nil
}

// lastMessage has rank 0 send and close once it is released, while a message of rank 1's lies unread.
func lastMessage(ctx context.Context, c *ccl.Comm) error {
	err := passMessage(ctx, c, 8, 0, 1)
	if c.Rank() == 1 {
		err = errors.Join(err, ccl.Send(ctx, c, []byte{1}, 0))
	}
	err = errors.Join(err, c.Barrier(ctx))
	fmt.Println("running")
	procs.Hold()
	return errors.Join(err, passMessage(ctx, c, 10_000, 0, 1), c.Close())
}

func TestCloseWaitsForAnOutageToEnd(t *testing.T) {
	long(t)
	t.Parallel()
	on := filteredHosts(t, 2)
	all := procs.Across(t, on, "ab", on[0].Address(7000), "GOCCL_TIMEOUT=job=30s").Running("last message")
	dropPackets(t, on[1:], on[:1])
	all[0].Release()
	time.Sleep(2 * time.Second)
	restore(t, on[1])
	procs.Succeed(all...)
}

// distantMessage passes a message between two ranks that init has not connected.
func distantMessage(ctx context.Context, c *ccl.Comm) error {
	fmt.Println("running")
	procs.Hold()
	return errors.Join(passMessage(ctx, c, 8, 0, 3), c.Barrier(ctx))
}

// The kernels connect, but the packets that carry anything are dropped.
func TestHandshakeThatNeverEndsIsNamed(t *testing.T) {
	long(t)
	t.Parallel()
	on := filteredHosts(t, 8)
	all := procs.Across(t, on, "abcdefgh", on[0].Address(7000), "GOCCL_TIMEOUT=node=3s,job=40s", "GOCCL_BUFFSIZE=1M").Running("distant message")
	shell(t, on[3], fmt.Sprintf("nft add rule inet cut in ip saddr %v meta length gt 64 drop", on[0].Addr()))
	for _, r := range all {
		r.Release()
	}
	procs.Fail(errcode.Remote, []int{0, 3}, "no answer to the handshake", all...)
}

// sendAfterOthersClose has all but ranks 0 and 1 close. Those pass a message when they are released.
func sendAfterOthersClose(ctx context.Context, c *ccl.Comm) error {
	fmt.Println("running")
	procs.Hold()
	return errors.Join(passMessage(ctx, c, 8, 0, 1), c.Close())
}

// Ranks 0 and 1 have no connection to some of those that leave, and so never hear that they have.
func TestHostsThatHaveLeftFailNobody(t *testing.T) {
	long(t)
	t.Parallel()
	on := filteredHosts(t, 4)
	all := procs.Across(t, on, "aabbbbccccdddd", on[0].Address(7000), "GOCCL_TIMEOUT=node=3s", "GOCCL_BUFFSIZE=1M").Running("outlast the others")
	for _, h := range on[1:] {
		shell(t, h, "nft add rule inet cut in iifname eth0 'tcp flags & (syn|ack) == syn' drop")
	}
	procs.Succeed(all[2:]...)
	dropPackets(t, on[1:], on[:1])
	time.Sleep(8 * time.Second)
	procs.Succeed(all[:2]...)
}
