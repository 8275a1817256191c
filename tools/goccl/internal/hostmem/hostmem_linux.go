package hostmem

import "golang.org/x/sys/unix"

func total() (bytes uint64, known bool) {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0, false
	}
	return uint64(info.Unit) * uint64(info.Totalram+info.Totalswap), true //nolint:unconvert // 32 bits wide on some systems
}
