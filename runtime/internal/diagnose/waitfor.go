package diagnose

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// WaitGraph is the wait-for graph, as far as it is known. For each world rank that has been asked it has those that
// the rank's calls are waiting for, in any communicator. A rank that did not answer waits for none.
type WaitGraph map[int][]int

// Unasked returns the world ranks that some rank waits for, and that have yet to be asked. It leaves
// out self, whose wait is the one to explain, and any number that is no rank of a job of that size.
func (graph WaitGraph) Unasked(self, size int) (ranks []int) {
	for _, awaited := range graph {
		for _, rank := range awaited {
			if _, asked := graph[rank]; !asked && rank != self && rank >= 0 && rank < size {
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// causes returns the world ranks that wait for nobody and that start waits for, directly or not. start may be one itself.
func (graph WaitGraph) causes(start int) (causes []int) {
	seen := map[int]bool{start: true}
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		awaited, asked := graph[queue[0]]
		if asked && len(awaited) == 0 {
			causes = append(causes, queue[0])
		}
		for _, next := range awaited {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return causes
}

// Trace replaces each blamed rank that is itself waiting by the ranks that hold it up. A rank stays blamed if it waits
// for one that is not a member, or if all the waits end in a deadlock. worldRanks has the world rank of each of r's ranks.
func (graph WaitGraph) Trace(b Blame, r Ranks, worldRanks []int) Blame {
	var blamed, victims []int
	outside := ""
	for _, rank := range b.Ranks {
		if rank == r.Self {
			continue
		}
		causes := graph.causes(worldRanks[rank])
		if !slices.Contains(causes, worldRanks[rank]) {
			victims = append(victims, rank)
		}
		for _, cause := range causes {
			culprit := slices.Index(worldRanks, cause)
			if !slices.Contains(r.Members, culprit) {
				culprit = rank
				outside = fmt.Sprintf("; rank %d is waiting for rank %d of the job, which is not in this communicator", rank, cause)
			}
			blamed = append(blamed, culprit)
		}
	}
	if len(blamed) == 0 || len(victims) == 0 {
		return b
	}
	slices.Sort(blamed)
	traced := Blame{Ranks: slices.Compact(blamed), Omission: b.Omission, Note: "; that also holds up " + fault.FormatRanks(victims)}
	if outside != "" {
		traced.Note, traced.Guessed = outside, true
	}
	return traced
}
