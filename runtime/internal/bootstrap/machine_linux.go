//go:build linux && !portable

package bootstrap

import (
	"os"
	"strings"
)

// identify names the running kernel and this thread's network stack.
func identify() (kernel, stack string) {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	kernel = strings.TrimSpace(string(boot))
	return kernel, kernel + namespace
}
