package launch

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// allowedCores returns the CPUs that this thread may use, grouped by core.
func allowedCores() ([][]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("read the allowed CPUs: %w", err)
	}
	var cores [][]int
	coreOf := map[string]int{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		left--
		siblings, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		core, seen := coreOf[string(siblings)]
		if err != nil || !seen {
			core = len(cores)
			coreOf[string(siblings)] = core
			cores = append(cores, nil)
		}
		cores[core] = append(cores[core], cpu)
	}
	return cores, nil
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
