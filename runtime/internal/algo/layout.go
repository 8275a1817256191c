package algo

import (
	"cmp"
	"slices"
)

// ByHost lists each host's ranks in ascending order.
func ByHost(hosts []int) [][]int {
	ranks := make([][]int, slices.Max(hosts)+1)
	sizes := make([]int, len(ranks))
	for _, host := range hosts {
		sizes[host]++
	}
	// All the lists share one allocation.
	storage := make([]int, len(hosts))
	for host, size := range sizes {
		ranks[host] = storage[:0:size]
		storage = storage[size:]
	}
	for rank, host := range hosts {
		ranks[host] = append(ranks[host], rank)
	}
	return ranks
}

// host lists the ranks on each of a host's NUMA nodes. Within a node, ranks that
// share a cache are together. Ranks that are bound to no node count as one node.
type host [][]int

// layout lists the hosts, at first in the order of their numbers.
type layout []host

func layoutOf(r Request) layout {
	node := func(rank int) int { return lookUp(rank, r.Nodes) }
	byHost := ByHost(r.Hosts)
	l := make(layout, len(byHost))
	firstNodes := make(host, len(byHost))
	for i, ranks := range byHost {
		l[i] = firstNodes[i : i : i+1] // A host with one node needs no allocation of its own.
		slices.SortStableFunc(ranks, func(x, y int) int {
			return cmp.Or(cmp.Compare(node(x), node(y)), cmp.Compare(lookUp(x, r.Caches), lookUp(y, r.Caches)))
		})
		start := 0
		for end := 1; end <= len(ranks); end++ {
			if end == len(ranks) || node(ranks[end]) != node(ranks[start]) {
				l[i] = append(l[i], ranks[start:end])
				start = end
			}
		}
	}
	return l
}

// lookUp returns a rank's entry in Request.Nodes or Request.Caches, or 0 if that list is nil.
func lookUp(rank int, places []int) int {
	if places == nil {
		return 0
	}
	return places[rank]
}

// byCache groups a node's ranks by cache. The groups are in the order of their first ranks.
func byCache(ranks, caches []int) (groups [][]int) {
	if !slices.ContainsFunc(ranks, func(rank int) bool { return lookUp(rank, caches) != lookUp(ranks[0], caches) }) {
		return [][]int{ranks}
	}
	for _, rank := range ranks {
		i := slices.IndexFunc(groups, func(g []int) bool { return caches[g[0]] == caches[rank] })
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], rank)
	}
	return groups
}

// Domains counts the groups of one host's ranks that share a NUMA node and a last-level cache.
func Domains(nodes, caches []int) int {
	seen := map[[2]int]bool{}
	for rank, node := range nodes {
		seen[[2]int{node, lookUp(rank, caches)}] = true
	}
	return len(seen)
}

func (h host) size() (ranks int) {
	for _, node := range h {
		ranks += len(node)
	}
	return ranks
}

// find returns i and j such that h[i][j] is rank, which must be on the host.
func (h host) find(rank int) (node, index int) {
	node = slices.IndexFunc(h, func(ranks []int) bool { return slices.Contains(ranks, rank) })
	return node, slices.Index(h[node], rank)
}

// roundRobin returns count ranks, taking one from each node in turn.
func (h host) roundRobin(count int) []int {
	ranks := make([]int, 0, count)
	for index := 0; len(ranks) < count; index++ {
		for _, node := range h {
			if index < len(node) && len(ranks) < count {
				ranks = append(ranks, node[index])
			}
		}
	}
	return ranks
}

// ranks lists all ranks in the layout's order. A ring in that order enters each
// host, each node and each cache once.
func (l layout) ranks() (all []int) {
	for _, h := range l {
		for _, node := range h {
			all = append(all, node...)
		}
	}
	return all
}

// rotateToRoot rotates the hosts, each host's nodes and each node's ranks, so that
// the root comes first if skip is 0, and last if skip is 1. All hosts are rotated by
// the same amounts. Whatever the root, a rank therefore talks to the ranks with the
// same position on other hosts, and needs few connections.
func (l layout) rotateToRoot(r Request, skip int) layout {
	rootHost := r.Hosts[r.Root]
	node, index := l[rootHost].find(r.Root)
	for _, h := range l {
		for _, ranks := range h {
			rotate(ranks, index+skip)
		}
		rotate(h, node+skip)
	}
	rotate(l, rootHost+skip)
	return l
}

// rotate rotates s to the left, so that element first%len(s) comes to the front.
func rotate[T any](s []T, first int) {
	first %= len(s)
	slices.Reverse(s[:first])
	slices.Reverse(s[first:])
	slices.Reverse(s)
}
