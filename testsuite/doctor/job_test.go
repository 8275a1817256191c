//go:build linux

package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// paced keeps the measurements from taking the machine's cores.
var paced = hosts.Spec{Rate: 400e6}

func heavy(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	t.Parallel()
}

func TestHealthyJob(t *testing.T) {
	t.Parallel()
	spec := paced
	spec.Docker = true
	all := hosts.Alike(t, 3, spec)
	shell(t, all[1], "ip link set dev docker0 mtu 1400") // no rank uses it
	r := end(job(t, all, "aabbc", "--json", nil), 0, 0, 0, 0, 0)
	r.quiet()
	r.has("ok", "init", "5 ranks met on 3 hosts")
	r.has("ok", "mtu", "1500 on all hosts")
	r.has("ok", "reach", "all 6 paths")
	if len(r.Hosts) != 3 || r.Hosts[1].Name != "host1" || !slices.Equal(r.Hosts[1].Ranks, []int{2, 3}) || len(r.Paths) != 6 {
		t.Errorf("the hosts are %+v, with %d paths", r.Hosts, len(r.Paths))
	}
	for _, p := range r.Paths {
		if p.RoundTrip <= 0 || p.Bandwidth <= 0 || p.Failure != "" {
			t.Errorf("%+v was not measured", p)
		}
	}
}

func TestUnequalMTUs(t *testing.T) {
	t.Parallel()
	all := hosts.Alike(t, 3, paced)
	shell(t, all[2], "ip link set dev eth0 mtu 1400")
	ranks := job(t, all, "abc", "", nil)
	text := ranks[0].exits(0)
	for _, want := range []string{"warning  mtu          MTUs differ: 1400 on host2; 1500 on host0, host1\n", "ip link set dev eth0 mtu", "host2  2      eth0       1400"} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
	for _, r := range ranks[1:] {
		if r.exits(0) != "" {
			t.Error("a rank other than 0 printed")
		}
	}
}

func TestMTUThatTheBridgeDoesNotCarry(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 2, hosts.Spec{})
	for _, h := range all {
		// Packets that await segmentation would pass at any size.
		shell(t, h, "ip link set dev eth0 mtu 9000 gso_max_segs 1")
	}
	ranks := job(t, all, "ab", "--json", nil, "GOCCL_CONNECT_TIMEOUT=4")
	ranks[0].report(1).has("error", "init")
	sender := ranks[1].report(1)
	sender.has("error", "init", "GOCCL_CONNECT_TIMEOUT of 4s ran out", "took the connection and then fell silent")
	sender.has("error", "mtu", "large ones are lost", all[0].Addr().String(), "MTU 9000")
}

func TestPathThatLosesLargePackets(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 3, paced)
	// Only the packets from host1 to host2 are too large for the bridge.
	shell(t, all[1], `ip link set dev eth0 mtu 9000 gso_max_segs 1; ip route add "$1" dev eth0 mtu 1500`, all[0].Addr().String())
	shell(t, all[2], `ip link set dev eth0 mtu 9000; ip route add "$1" dev eth0 mtu 1500; ip route add "$2" dev eth0 mtu 1500 advmss 8960`,
		all[0].Addr().String(), all[1].Addr().String())
	r := end(job(t, all, "abc", "--json --timeout 3", nil), 1, 1, 1)
	r.has("error", "mtu", "from host1 to host2, but large ones do not")
	r.has("warning", "mtu", "1500 on host0; 9000 on host1, host2")
}

func TestDifferingSettings(t *testing.T) {
	t.Parallel()
	all := hosts.Alike(t, 2, paced)
	env := map[int][]string{
		1: {"GOCCL_TIMEOUT=node=60", "GOCCL_BUFSIZE=1M"},
		2: {"GOCCL_BUFFSIZE=8M", "GOCCL_DETERMINISTIC=1", "GOCCL_DEBUG=INFO"},
	}
	r := end(job(t, all, "aab", "--json", env), 1, 0, 1)
	r.has("error", "settings", "GOCCL_BUFFSIZE differs: 8MiB on host1; 4MiB on host0")
	r.has("error", "settings", "GOCCL_DETERMINISTIC differs")
	r.has("warning", "settings", "GOCCL_TIMEOUT differs", "on rank 1 of host0")
	r.has("note", "settings", "GOCCL_DEBUG differs")
	r.has("ok", "reach")
	if f := r.has("warning", "settings", "did you mean GOCCL_BUFFSIZE?"); !slices.Equal(f.Ranks, []int{1}) {
		t.Errorf("it blames ranks %v, want 1", f.Ranks)
	}
}

func TestSlowHost(t *testing.T) {
	heavy(t)
	all := hosts.New(t, paced, paced, hosts.Spec{Rate: 20e6})
	end(job(t, all, "abc", "--json", nil), 0, 0, 0).has("warning", "bandwidth", "to and from host2")
}

func TestUnreachableHost(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 3, paced)
	shell(t, all[2], "ip link set dev eth0 down")
	ranks := job(t, all, "abc", "--json", nil, "GOCCL_CONNECT_TIMEOUT=3")
	ranks[0].report(1).has("error", "init", "rank 2", "never came")
	ranks[1].report(1).has("error", "init")
	cut := ranks[2].report(1)
	cut.has("error", "init", all[0].Address(29600))
	cut.has("note", "interfaces", "no interface")
}

func TestCutPathThatInitNeeds(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 3, paced)
	shell(t, all[1], `ip route add prohibit "$1"`, all[2].Addr().String())
	shell(t, all[2], `ip route add prohibit "$1"`, all[1].Addr().String())
	f := end(job(t, all, "abc", "--json", nil, "GOCCL_CONNECT_TIMEOUT=3"), 1, 1, 1).has("error", "init")
	if !strings.Contains(f.Text, "rank 1 cannot reach rank 2") && !strings.Contains(f.Text, "rank 2 cannot reach rank 1") {
		t.Errorf("it blames another path: %s", f.Text)
	}
}

func TestCutPathThatInitDoesNotTry(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 6, paced)
	// Frames vanish, as behind a firewall. Of nine ranks, those three places apart are not each other's overlay peers.
	shell(t, all[1], `ip neighbour replace "$1" lladdr 02:00:00:00:00:01 dev eth0`, all[4].Addr().String())
	r := end(job(t, all, "abcdeffff", "--json --timeout 2", nil), 1, 1, 1, 1, 1, 1, 0, 0, 0)
	r.has("error", "reach", "no connection between host1 and host4: no answer in 2s")
	r.has("ok", "latency")
}

func TestWrongSecret(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 2, paced)
	ranks := job(t, all, "ab", "--json", map[int][]string{1: {"GOCCL_TOKEN=some-other-long-secret"}}, "GOCCL_CONNECT_TIMEOUT=3")
	ranks[0].report(1).has("error", "init", "rank 1")
	ranks[1].report(1).has("error", "init", "secret")
}

// A rank that joins and then does something else is as good as one that hangs.
func TestRankThatNeverReports(t *testing.T) {
	heavy(t)
	all := hosts.Alike(t, 2, paced)
	silent := procs.Across(t, all, "ab", all[0].Address(29600)).Start(1, "silent")
	r := start(t, all[0], `exec "$0" doctor --json --timeout 1`, place(all, 0, 2)...).report(1)
	r.has("error", "reach", "broke off", "rank 1")
	r.has("ok", "memfd")
	procs.Succeed(silent)
}
