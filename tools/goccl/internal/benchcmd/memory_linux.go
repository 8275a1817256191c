package benchcmd

import "golang.org/x/sys/unix"

// hostMemory returns the bytes of memory and swap. Go cannot report a failed
// allocation, so a size that can never fit is refused beforehand.
func hostMemory() (total uint64, ok bool) {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0, false
	}
	return uint64(info.Unit) * uint64(info.Totalram+info.Totalswap), true //nolint:unconvert // 32 bits wide on some systems
}
