//go:build !linux

package doctorcmd

import "runtime"

func checkMemfd() finding {
	return memfdCheck.problem(levelWarning, "use Linux, or make the ranks of a host in one process",
		"%s has no memfd_create, so the processes of a host use TCP, which is many times slower", runtime.GOOS)
}
