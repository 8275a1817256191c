//go:build linux

package network

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// bound returns the addresses that a rank listens on.
func bound(t *testing.T, h *hosts.Host, r *procs.Rank) (addresses []string) {
	t.Helper()
	for _, at := range listening(t, h, r) {
		addresses = append(addresses, at.Addr().String())
	}
	return addresses
}

func TestChoiceOfInterfaces(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{Family: hosts.DualStack, Docker: true, DeadEnd: true})
	binds := func(env []string, want ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			all := procs.Across(t, on, "ab", on[0].Address(port), env...).Running("pause")
			if got := bound(t, on[1], all[1]); !slices.Equal(got, want) {
				t.Errorf("rank 1 listens on %v, want %v", got, want)
			}
			resume("ab", all...)
		}
	}
	fails := func(setting string, code errcode.Code, phrases ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			for _, r := range procs.Across(t, on, "ab", on[0].Address(port), setting).StartAll("work") {
				wantError(t, r, code, phrases...)
			}
		}
	}
	cases(t, map[string]func(*testing.T, uint16){
		"prefix":        binds([]string{"GOCCL_SOCKET_IFNAME=et"}, "10.77.0.2", "fd77::2"),
		"exact":         binds([]string{"GOCCL_SOCKET_IFNAME==eth0,dead0,docker"}, "10.66.0.2", "10.77.0.2", "fd66::2", "fd77::2"),
		"excluded":      binds([]string{"GOCCL_SOCKET_IFNAME=^d"}, "10.77.0.2", "fd77::2"),
		"NCCL's":        binds([]string{"NCCL_SOCKET_IFNAME=^=dead0,dock"}, "10.77.0.2", "172.17.0.1", "fd17::1", "fd77::2"),
		"IPv4":          binds([]string{"GOCCL_SOCKET_IFNAME=eth", "GOCCL_SOCKET_FAMILY=AF_INET"}, "10.77.0.2"),
		"IPv6":          binds([]string{"GOCCL_SOCKET_IFNAME=eth", "GOCCL_SOCKET_FAMILY=AF_INET6"}, "fd77::2"),
		"missing":       fails("GOCCL_SOCKET_IFNAME==eth", errcode.InvalidArgument, "GOCCL_SOCKET_IFNAME==eth", "eth0 [10.77.0.", "docker0 [172.17.0.1", "dead0"),
		"NCCL's absent": binds([]string{"NCCL_SOCKET_IFNAME=ib", "GLOO_SOCKET_IFNAME=eth0"}, "10.77.0.2", "fd77::2"),
		"docker only":   fails("GOCCL_SOCKET_IFNAME=docker", errcode.Remote, "172.17.0.1", "this host has that address too", "GOCCL_SOCKET_IFNAME"),
		"loopback only": fails("GOCCL_SOCKET_IFNAME=lo", errcode.Remote, "127.0.0.1", "GOCCL_SOCKET_IFNAME"),
	})
}

func TestPortsAndSockets(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	portRange := func(first, last uint16) string { return fmt.Sprintf("GOCCL_PORT_RANGE=%d-%d", first, last) }
	streams := func(want int, env ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			procs.SkipIfEmulated(t, "TCP_INFO does not give a socket's bytes")
			all := procs.Across(t, on, "ab", on[0].Address(port), append(env, fmt.Sprint("GOCCL_SOCKETS_PER_PEER=", want))...).StartAll("stream")
			for _, r := range all {
				r.Tell(want)
			}
			procs.Succeed(all...)
		}
	}
	cases(t, map[string]func(*testing.T, uint16){
		"range": func(t *testing.T, port uint16) {
			all := procs.Across(t, on, "abbb", on[0].Address(port), portRange(port+1, port+3)).Running("pause")
			for number, r := range all {
				if at := listening(t, on[min(number, 1)], r); len(at) != 1 || at[0].Port() <= port || at[0].Port() > port+3 {
					t.Errorf("%s listens at %v", r.Name, at)
				}
			}
			resume("abbb", all...)
		},
		"range with the rendezvous in it": func(t *testing.T, port uint16) {
			long(t)
			// A rank that took the rendezvous's port would keep the next Init from it.
			for range 4 {
				all := procs.Across(t, on, "aaab", on[0].Address(port), portRange(port, port+3)).Running("pause")
				for _, r := range all[:3] {
					if at := listening(t, on[0], r); at[0].Port() == port {
						t.Errorf("%s listens at %v", r.Name, at)
					}
				}
				resume("aaab", all...)
				for _, r := range all {
					_ = r.Cmd.Wait()
				}
			}
		},
		"range used up": func(t *testing.T, port uint16) {
			for _, r := range procs.Across(t, on, "abbb", on[0].Address(port), portRange(port+1, port+2)).StartAll("work") {
				wantError(t, r, errcode.System, "every port of "+portRange(port+1, port+2))
			}
		},
		"missing family": func(t *testing.T, port uint16) {
			for _, r := range procs.Across(t, on, "ab", on[0].Address(port), "GOCCL_SOCKET_FAMILY=AF_INET6").StartAll("work") {
				wantError(t, r, errcode.Remote, "GOCCL_SOCKET_FAMILY")
			}
		},
		"one socket":            streams(1),
		"four sockets":          streams(4),
		"three sockets and TLS": streams(3, "GOCCL_TLS=true"),
	})
}

func TestJobOnOneHostBindsLoopbackOnly(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 1, hosts.Spec{Family: hosts.DualStack})
	wantLoopback := func(t *testing.T, r *procs.Rank) {
		if at := listening(t, on[0], r); slices.ContainsFunc(at, func(at netip.AddrPort) bool { return !at.Addr().IsLoopback() }) {
			t.Errorf("%s listens at %v", r.Name, at)
		}
	}
	all := map[string]func(*testing.T, uint16){}
	for _, host := range []string{"127.0.0.1", "[::1]", "localhost", "host0"} {
		all[host] = func(t *testing.T, port uint16) {
			j := procs.Across(t, on, "aa", fmt.Sprint(host, ":", port), "GOCCL_SHM_DISABLE=true")
			first := j.Start(0, "pause")
			if host != "host0" { // Ranks on other hosts could still join by that name.
				wantLoopback(t, first)
			}
			both := []*procs.Rank{first, j.Start(1, "pause")}
			for _, r := range both {
				r.Await("running")
				wantLoopback(t, r)
			}
			resume("aa", both...)
		}
	}
	cases(t, all)
}
