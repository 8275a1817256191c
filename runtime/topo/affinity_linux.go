package topo

import (
	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/topo/internal/sysfs"
)

func allowedCPUs() (cpus []int) {
	set := unix.NewCPUSet(sysfs.MaxCPUs)
	if unix.SchedGetaffinityDynamic(0, set) != nil {
		return nil
	}
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
