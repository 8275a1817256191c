//go:build linux

package network

import (
	"fmt"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const shortConnect = "GOCCL_CONNECT_TIMEOUT=1s"

func TestClientsThatDoNotBelong(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	// rejected checks that a rank with these settings fails, and that another can take its place afterwards.
	rejected := func(code errcode.Code, phrase string, env ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			j := procs.Across(t, on, "ab", on[0].Address(port), "GOCCL_JOB_ID=ours")
			first := j.Start(0, "work")
			listening(t, on[0], first)
			wantError(t, j.Start(1, "work", env...), code, phrase)
			finish("ab", first, j.Start(1, "work"))
		}
	}
	cases(t, map[string]func(*testing.T, uint16){
		"no secret":      rejected(errcode.InvalidUsage, "needs a secret: give all ranks the same GOCCL_TOKEN", "GOCCL_TOKEN="),
		"wrong secret":   rejected(errcode.InvalidUsage, "different secrets", "GOCCL_TOKEN="+procs.Secret+"x"),
		"TLS on one end": rejected(errcode.Mismatch, "GOCCL_TLS", "GOCCL_TLS=true"),
		"another job": func(t *testing.T, port uint16) {
			long(t)
			rejected(errcode.Timeout, `a rank of "theirs" came`, "GOCCL_JOB_ID=theirs", "GOCCL_CONNECT_TIMEOUT=2s")(t, port)
		},
		"no secret at rank 0": func(t *testing.T, port uint16) {
			long(t)
			first := procs.Across(t, on, "ab", on[0].Address(port), "GOCCL_TOKEN=", shortConnect).Start(0, "work")
			wantError(t, first, errcode.Timeout, "rank 1 of 2 never came", "need a secret: give all ranks the same GOCCL_TOKEN")
		},
		"foreign client at the rendezvous": func(t *testing.T, port uint16) {
			j := procs.Across(t, on, "ab", on[0].Address(port))
			first, caller := j.Start(0, "work"), startHelper(t, on[1], "foreign client", on[0].Address(port))
			caller.Await("in")
			finish("ab", first, j.Start(1, "work"))
			procs.Succeed(caller)
		},
		"foreign client at a rank": func(t *testing.T, port uint16) {
			all := procs.Across(t, on, "ab", on[0].Address(port)).Running("pause")
			caller := startHelper(t, on[0], "foreign client", on[1].Address(listening(t, on[1], all[1])[0].Port()))
			caller.Await("in")
			resume("ab", all...)
			procs.Succeed(caller)
		},
		"port held": func(t *testing.T, port uint16) {
			long(t)
			holder := startHelper(t, on[0], "port holder", on[0].Address(port))
			holder.Await("listening")
			j := procs.Across(t, on, "ab", on[0].Address(port))
			first, second := j.Start(0, "work"), j.Start(1, "work", shortConnect)
			wantError(t, first, errcode.System, "cannot listen at "+on[0].Address(port), "in use", "GOCCL_COMM_ID")
			wantError(t, second, errcode.Timeout, on[0].Address(port)+" (connected, but no answer")
		},
		"port held for a while": func(t *testing.T, port uint16) {
			holder := startHelper(t, on[0], "port holder", on[0].Address(port))
			holder.Await("listening")
			j := procs.Across(t, on, "ab", on[0].Address(port))
			second := j.Start(1, "work")
			holder.Await("called")
			procs.Succeed(holder)
			finish("ab", j.Start(0, "work"), second)
		},
	})
}

func TestErrorSaysWhatWasTried(t *testing.T) {
	long(t)
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{Docker: true, DeadEnd: true})
	alone := func(host string, phrase string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			address := fmt.Sprint(host, ":", port)
			wantError(t, procs.Across(t, on, "ab", address, shortConnect).Start(1, "work"), errcode.Timeout,
				"rank 0 did not answer at "+address+" (from GOCCL_COMM_ID)", phrase)
		}
	}
	cases(t, map[string]func(*testing.T, uint16){
		"rendezvous down": alone("host0", "(connection refused)"),
		"dead end":        alone("10.66.0.1", "tried 10.66.0.1:"),
		"no route":        alone("10.99.0.1", "(network is unreachable)"),
		"unknown name":    alone("nowhere", "lookup nowhere"),
		"another host's address": func(t *testing.T, port uint16) {
			wantError(t, procs.Across(t, on, "ab", on[1].Address(port), shortConnect).Start(0, "work"), errcode.Timeout,
				"rank 1 of 2 never came", on[1].Address(port)+" (from GOCCL_COMM_ID), which may not be its host")
		},
		"loopback address": func(t *testing.T, port uint16) {
			wantError(t, procs.Across(t, on, "ab", fmt.Sprint("localhost:", port), "GOCCL_LOCAL_RANK=0", "GOCCL_LOCAL_SIZE=1", shortConnect).Start(0, "work"), errcode.Timeout,
				"rank 1 of 2 never came", "cannot come to a loopback address")
		},
		"ports filtered": func(t *testing.T, port uint16) {
			for _, h := range on {
				if err := h.Shell(fmt.Sprint("ip rule add sport ", port+1, " blackhole")); err != nil {
					t.Skipf("cannot filter a port: %v", err)
				}
			}
			for _, r := range procs.Across(t, on, "ab", on[0].Address(port), fmt.Sprint("GOCCL_PORT_RANGE=", port+1), "GOCCL_CONNECT_TIMEOUT=4s").StartAll("work") {
				wantError(t, r, errcode.Remote, "cannot reach rank", "tried 10.77.0.", fmt.Sprint(":", port+1, " (no answer)"), "10.66.0.", "172.17.0.1", "firewalls")
			}
		},
		"creator of the id gone": func(t *testing.T, _ uint16) {
			creator := startHelper(t, on[0], "make id")
			id := creator.Line()
			procs.Succeed(creator)
			_ = creator.Cmd.Wait()
			wantError(t, startHelper(t, on[1], "use id", id, 0, 2), errcode.InvalidUsage, "nobody serves", "10.77.0.1:", "(connection refused)")
		},
	})
}

func TestTLSHidesTheData(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	for _, tls := range []bool{false, true} {
		sniffer := startHelper(t, on[1], "capture")
		sniffer.Await("listening")
		procs.Succeed(procs.Across(t, on, "ab", on[0].Address(port), fmt.Sprint("GOCCL_TLS=", tls)).StartAll("payload")...)
		sniffer.Release()
		sniffer.Await(fmt.Sprintf("traffic true, payload %t, secret false", !tls))
	}
}

// Both hosts have been told that they are the same node.
func TestRankClaimedOnTwoHostsIsNamedOnBoth(t *testing.T) {
	long(t)
	t.Parallel()
	on := hosts.Alike(t, 3, hosts.Spec{})
	claim := func(rank int, layouts ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) {
			var all []*procs.Rank
			phrases := []string{fmt.Sprintf("rank %d came twice", rank), "3 of 4 had not come"}
			for _, layout := range layouts {
				r := procs.Across(t, on, layout, on[0].Address(port), "GOCCL_CONNECT_TIMEOUT=20s").Start(rank, "work")
				all = append(all, r)
				phrases = append(phrases, fmt.Sprintf("process %d on %s", r.Cmd.Process.Pid, on[layout[rank]-'a'].Name))
			}
			if rank != 0 {
				all = append(all, procs.Across(t, on, layouts[0], on[0].Address(port)).Start(0, "work"))
			}
			for _, r := range all {
				wantError(t, r, errcode.InvalidUsage, phrases...)
			}
		}
	}
	cases(t, map[string]func(*testing.T, uint16){"rank 0": claim(0, "aaaa", "bbbb"), "rank 1": claim(1, "abbb", "accc")})
}
