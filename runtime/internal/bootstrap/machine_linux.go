//go:build linux && !portable

package bootstrap

import (
	"os"
	"strings"

	"github.com/goccl/goccl/runtime/internal/control"
)

// identify names the running kernel and this thread's network stack.
func identify() (kernel, stack string) {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	kernel = strings.TrimSpace(string(boot))
	return kernel, kernel + namespace
}

// isHere reports whether a rank that seems to be on this machine is: whether its abstract socket can be reached.
func (n machinePeer) isHere() bool { return control.Listening(n.Listener) }
