//go:build linux

package network

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// The ranks in this file have no setting but their number, the size, the address and the secret.

func TestRankZerosNameResolvesWronglyOnItsOwnHost(t *testing.T) {
	for name, entry := range map[string]string{"loopback": "127.0.1.1 host0", "nothing": "# none"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := hosts.New(t, hosts.Spec{EtcHosts: entry}, hosts.Spec{}, hosts.Spec{EtcHosts: "10.77.0.1 host0\n127.0.1.1 host2"})
			runJob(t, on, "abac", fmt.Sprint("host0:", port))
			runJob(t, on, "abac", on[0].Address(port))
		})
	}
}

// byID runs a job whose unique id is made on the host creator.
func byID(t *testing.T, creator *hosts.Host, on []*hosts.Host, layout string) {
	t.Helper()
	server := startHelper(t, creator, "make id")
	id := server.Line()
	all := procs.Across(t, on, layout, "", "GOCCL_TOKEN=").StartAll("use id")
	for number, r := range all {
		r.Tell(id, number, len(all))
	}
	finish(layout, all...)
	procs.Succeed(server)
}

func TestClutteredHosts(t *testing.T) {
	for name, family := range map[string]hosts.Spec{"IPv4": {}, "IPv6": {Family: hosts.IPv6}, "both": {Family: hosts.DualStack}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := hosts.Alike(t, 3, hosts.Spec{Family: family.Family, Docker: true, DeadEnd: true})
			runJob(t, on, "abcb", on[0].Address(port))
			runJob(t, on, "abc", fmt.Sprint("host0:", port))
			// The process that makes an id cannot tell which interface leads anywhere, so the id lists the dead end first.
			byID(t, on[0], on, "abca")
			byID(t, on[2], on, "abb")
			byID(t, on[2], on, "aa")
		})
	}
}

// Hosts a and c share a subnet that is a dead end on b. They reach the rendezvous through it, and so list it first.
func TestDeadEndIsTriedFirst(t *testing.T) {
	t.Parallel()
	on := hosts.New(t, hosts.Spec{}, hosts.Spec{DeadEnd: true, EtcHosts: "10.66.0.1 first\n10.77.0.1 first"}, hosts.Spec{EtcHosts: "10.66.0.1 first"})
	shell(t, on[0], "ip address add 10.66.0.1/16 dev eth0; echo 127.0.1.1 first >>/etc/hosts")
	shell(t, on[2], "ip address add 10.66.0.3/16 dev eth0")
	runJob(t, on, "abcbc", fmt.Sprint("first:", port))
}

func TestLinkLocalAddressesOnly(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{Family: hosts.IPv6, DeadEnd: true})
	for _, h := range on {
		shell(t, h, "ip address flush scope global")
	}
	shell(t, on[0], "ip address add fe80::1/64 dev eth0 nodad")
	runJob(t, on, "abca", fmt.Sprintf("[fe80::1%%eth0]:%d", port))
	runJob(t, on, "abca", fmt.Sprint("[fe80::1]:", port))
	byID(t, on[1], on, "abc")
}

func TestEqualHostNames(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{Name: "twin", EtcHosts: "127.0.1.1 twin"})
	runJob(t, on, "abcab", on[0].Address(port))
}

// awaitRefusal returns once a host has refused a connection to a closed port.
func awaitRefusal(t *testing.T, h *hosts.Host) {
	t.Helper()
	shell(t, h, `for try in $(seq 3000); do
		awk '$1 == "Tcp:" && $15 + 0 > 0 { found = 1 } END { exit !found }' /proc/net/snmp && exit
		sleep 0.02
	done; false`)
}

func TestRankZeroStartsLast(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	j := procs.Across(t, on, "aab", on[0].Address(port))
	local, remote := j.Start(1, "work"), j.Start(2, "work")
	awaitRefusal(t, on[0])
	finish("aab", j.Start(0, "work"), local, remote)
}

func TestJobsShareHosts(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{})
	// atOnce starts the ranks of two jobs alternately.
	atOnce := func(t *testing.T, a, b *procs.Job, layouts ...string) {
		var first, second []*procs.Rank
		for number := range a.Size {
			first, second = append(first, a.Start(number, "work")), append(second, b.Start(a.Size-1-number, "work"))
		}
		finish(layouts[0], first...)
		finish(layouts[1], second...)
	}
	cases(t, map[string]func(*testing.T, uint16){
		"two ports": func(t *testing.T, port uint16) {
			atOnce(t, procs.Across(t, on, "abab", on[0].Address(port)), procs.Across(t, on, "aabb", on[0].Address(port+1)), "abab", "aabb")
		},
		"one port of two hosts": func(t *testing.T, port uint16) {
			atOnce(t, procs.Across(t, on, "abca", on[0].Address(port)), procs.Across(t, on, "bbac", on[1].Address(port)), "abca", "aabc")
		},
		"restart": func(t *testing.T, port uint16) {
			for _, r := range procs.Across(t, on, "abc", on[0].Address(port)).Running("pause") {
				r.Signal(syscall.SIGKILL)
			}
			runJob(t, on, "abc", on[0].Address(port))
			runJob(t, on, "abba", on[0].Address(port))
		},
		"init twice": func(t *testing.T, port uint16) {
			all := procs.Across(t, on, "abca", on[0].Address(port)).StartAll("work twice")
			for _, r := range all {
				r.Await("abca")
			}
			finish("abca", all...)
		},
	})
}

// Ranks beyond the rendezvous's fanout get the table of addresses from another rank.
func TestTableIsRelayed(t *testing.T) {
	long(t)
	on, layout := hosts.Alike(t, 4, hosts.Spec{}), strings.Repeat("abcd", 9)
	finish(layout, procs.Across(t, on, layout, on[0].Address(port)).StartAll("reduce")...)
}
