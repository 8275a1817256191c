//go:build linux && !portable

package progress

import "golang.org/x/sys/unix"

func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
