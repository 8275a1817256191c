//go:build linux

package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// port is the rendezvous's port in a test that has its hosts to itself.
const port = 7000

// long skips, under -short, a test that waits for a timeout or starts many processes.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds")
	}
}

// finish checks that the ranks work, and find themselves on the hosts of layout.
func finish(layout string, all ...*procs.Rank) {
	for _, r := range all {
		r.Await(layout)
	}
	procs.Succeed(all...)
}

// runJob runs a job to its end.
func runJob(t *testing.T, on []*hosts.Host, layout, address string, env ...string) {
	t.Helper()
	finish(layout, procs.Across(t, on, layout, address, env...).StartAll("work")...)
}

// resume releases ranks that have the role "pause", and then calls finish.
func resume(layout string, all ...*procs.Rank) {
	for _, r := range all {
		r.Release()
	}
	finish(layout, all...)
}

// startHelper starts a process that is not a rank, and writes the words to its input.
func startHelper(t *testing.T, h *hosts.Host, role string, words ...any) *procs.Rank {
	t.Helper()
	r := procs.Across(t, []*hosts.Host{h}, "a", "").Start(0, role)
	r.Name = "the " + role
	r.Tell(words...)
	return r
}

func shell(t *testing.T, h *hosts.Host, script string) {
	t.Helper()
	if err := h.Shell(script); err != nil {
		t.Fatal(err)
	}
}

// cases runs subtests at once, each with a port of its own and the 99 after it.
func cases(t *testing.T, all map[string]func(t *testing.T, port uint16)) {
	var running sync.WaitGroup
	next := uint16(port)
	for name, test := range all {
		own := next
		next += 100
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, own) }) })
	}
	running.Wait()
}

// listening returns where a rank listens for TCP, once it does. A socket that listens on all addresses shows as [::].
func listening(t *testing.T, h *hosts.Host, r *procs.Rank) (at []netip.AddrPort) {
	t.Helper()
	for start := time.Now(); len(at) == 0; time.Sleep(5 * time.Millisecond) {
		out, err := h.Command(t.Context(), "ss", "-Hltnp").Output()
		if err != nil || time.Since(start) > time.Minute {
			t.Fatalf("%s does not listen (%v):\n%s", r.Name, err, out)
		}
		for line := range strings.Lines(string(out)) {
			if strings.Contains(line, fmt.Sprintf("pid=%d,", r.Cmd.Process.Pid)) {
				at = append(at, netip.MustParseAddrPort(strings.Replace(strings.Fields(line)[3], "*", "[::]", 1)))
			}
		}
	}
	slices.SortFunc(at, netip.AddrPort.Compare)
	return at
}

// wantError checks a rank's error, whoever it blames.
func wantError(t *testing.T, r *procs.Rank, code errcode.Code, phrases ...string) {
	t.Helper()
	o := r.Outcome()
	t.Log(o.Message)
	if o.Code != code || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(o.Message, p) }) {
		t.Errorf("%s got %q, want %s with %q", r.Name, o.Message, code.String(), phrases)
	}
}
