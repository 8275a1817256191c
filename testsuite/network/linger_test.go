//go:build linux && !portable

package network

import (
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// A container's network goes with its last process. Only on Linux can Close see that sent data is still unacknowledged.
func TestMessageOutlivesItsSendersHost(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	shell(t, on[0], "echo 4096 1048576 4194304 >/proc/sys/net/ipv4/tcp_wmem") // so that the Send need not wait
	all := procs.Across(t, on, "ab", on[0].Address(port), "GOCCL_TIMEOUT=job=5s").StartAll("late recv")
	procs.Succeed(all[0])
	shell(t, on[0], "ip link set dev eth0 down")
	procs.Succeed(all[1])
}
