//go:build linux && !portable

package statusserver

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// ListLocal returns, for each of this user's jobs, the ranks that listen on this machine, in ascending order.
func ListLocal() (map[string][]int, error) {
	table, err := os.ReadFile("/proc/net/unix")
	jobs := map[string][]int{}
	for line := range strings.Lines(string(table)) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), " @"+socketPrefix())
		job, number, _ := strings.Cut(name, "/")
		if rank, err := strconv.ParseUint(number, 10, 20); err == nil {
			jobs[job] = append(jobs[job], int(rank))
		}
	}
	for job, ranks := range jobs {
		slices.Sort(ranks)
		jobs[job] = slices.Compact(ranks)
	}
	return jobs, err
}
