package launch

import (
	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/topo"
)

// allowedCores returns the CPUs that this process may use, grouped by core.
func allowedCores() ([][]int, error) {
	host, err := topo.Load("")
	if err != nil {
		return nil, err
	}
	return host.CoresOf(topo.Affinity()), nil
}

// bindThread confines the calling thread, which must be locked, to cpus.
func bindThread(cpus []int) (restore func(), err error) {
	var before, set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return nil, err
	}
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, unix.SchedSetaffinity(0, &set)
}
