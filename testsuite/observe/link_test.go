//go:build linux

package observe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestThrottledLinkIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	procs.Goccl(t)
	procs.TakeTurn(t)
	on := hosts.Alike(t, 3, hosts.Spec{Rate: 1e9})
	file := filepath.Join(t.TempDir(), "log")
	_, all := start(procs.Across(t, on, "abc", on[0].Address(7000), "GOCCL_ALGO=ring", "GOCCL_HEARTBEAT_INTERVAL=200ms", "GOCCL_DEBUG_FILE="+file), "bulk")
	// It takes some seconds to send that much, and so to have a history.
	eventually(t, func() error {
		return prints(command(t, on[1], "--detail"), `link to rank 2: sent \d{3}.* MiB.*usually`)
	})
	if text, _ := os.ReadFile(file); len(text) > 0 {
		t.Errorf("before the change, the log has:\n%s", text)
	}

	const shape = "tc qdisc change dev eth0 root tbf burst 96k latency 50ms rate "
	if err := on[1].Shell(shape + "20mbit"); err != nil {
		t.Fatal(err)
	}
	const warning = "the link from rank 1 (on host1) to rank 2 (on host2) has slowed"
	eventually(t, func() error {
		if text, _ := os.ReadFile(file); !strings.Contains(string(text), warning) {
			return fmt.Errorf("the log has:\n%s", text)
		}
		return prints(command(t, on[0]), "^! the link from rank 1 .* to rank 2 .* has slowed to")
	})
	if err := on[1].Shell(shape + "1gbit"); err != nil {
		t.Fatal(err)
	}
	procs.Succeed(all...)
	text, _ := os.ReadFile(file)
	count := func(phrase string) int { return strings.Count(string(text), phrase) }
	// The acknowledgements of this link wait in the same queue, so it may slow too. The link from rank 2 to rank 0 is merely idle.
	inbound := count("the link from rank 0 (on host0) to rank 1 (on host1) has slowed")
	if count(warning) != 1 || inbound > 1 || count("has slowed") != 1+inbound {
		t.Errorf("want one warning of the throttled link, and none of a link that avoids its interface; the log has:\n%s", text)
	}
}
