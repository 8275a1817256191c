package topo

import "runtime"

// Affinity returns the CPUs that this process may run on, ascending. Where the
// system does not say, they are numbered from 0.
func Affinity() []int {
	cpus := allowedCPUs()
	if len(cpus) == 0 {
		for cpu := range runtime.NumCPU() {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
