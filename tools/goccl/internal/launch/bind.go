package launch

import "slices"

// divideCores divides cores, each a list of CPUs, among n ranks and returns each
// rank's CPUs. Ranks get whole cores if there are enough, else whole CPUs, and
// else neighbouring ranks get the same CPU.
func divideCores(cores [][]int, n int) [][]int {
	units := cores
	if n > len(cores) {
		units = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	shares := make([][]int, n)
	for rank := range shares {
		from, to := rank*len(units)/n, (rank+1)*len(units)/n
		shares[rank] = slices.Concat(units[from:max(to, from+1)]...)
	}
	return shares
}
