package algo

import (
	"cmp"
	"slices"
)

// ByHost lists each host's ranks, ascending.
func ByHost(hosts []int) [][]int {
	ranks := make([][]int, slices.Max(hosts)+1)
	sizes, room := make([]int, len(ranks)), make([]int, len(hosts))
	for _, host := range hosts {
		sizes[host]++
	}
	for host, size := range sizes {
		ranks[host], room = room[:0:size], room[size:]
	}
	for rank, host := range hosts {
		ranks[host] = append(ranks[host], rank)
	}
	return ranks
}

// host lists the ranks of each of a host's NUMA nodes, cache by cache. Unbound ranks count as one node.
type host [][]int

// layout has the hosts in the order of their numbers.
type layout []host

func layoutOf(r Request) layout {
	node := func(rank int) int { return placeOf(rank, r.Nodes) }
	byHost := ByHost(r.Hosts)
	l, firsts := make(layout, len(byHost)), make(host, len(byHost))
	for i, ranks := range byHost {
		l[i] = firsts[i : i : i+1] // a host of one node allocates nothing
		slices.SortStableFunc(ranks, func(x, y int) int {
			return cmp.Or(cmp.Compare(node(x), node(y)), cmp.Compare(placeOf(x, r.Caches), placeOf(y, r.Caches)))
		})
		for start, end := 0, 1; end <= len(ranks); end++ {
			if end == len(ranks) || node(ranks[end]) != node(ranks[start]) {
				l[i], start = append(l[i], ranks[start:end]), end
			}
		}
	}
	return l
}

func placeOf(rank int, places []int) int {
	if places == nil {
		return 0
	}
	return places[rank]
}

// byCache groups a node's ranks, in the order of each cache's first.
func byCache(ranks, caches []int) (groups [][]int) {
	if !slices.ContainsFunc(ranks, func(rank int) bool { return placeOf(rank, caches) != placeOf(ranks[0], caches) }) {
		return [][]int{ranks}
	}
	for _, rank := range ranks {
		i := slices.IndexFunc(groups, func(g []int) bool { return caches[g[0]] == caches[rank] })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], rank)
	}
	return groups
}

// Domains counts the groups of one host's ranks that share a NUMA node and a last-level cache.
func Domains(nodes, caches []int) int {
	seen := map[[2]int]bool{}
	for rank, node := range nodes {
		seen[[2]int{node, placeOf(rank, caches)}] = true
	}
	return len(seen)
}

func (h host) size() (ranks int) {
	for _, node := range h {
		ranks += len(node)
	}
	return ranks
}

// find returns the indices of a rank that is on the host.
func (h host) find(rank int) (node, seat int) {
	node = slices.IndexFunc(h, func(ranks []int) bool { return slices.Contains(ranks, rank) })
	return node, slices.Index(h[node], rank)
}

// spread returns count ranks, one from each node in turn.
func (h host) spread(count int) []int {
	ranks := make([]int, 0, count)
	for seat := 0; len(ranks) < count; seat++ {
		for _, node := range h {
			if seat < len(node) && len(ranks) < count {
				ranks = append(ranks, node[seat])
			}
		}
	}
	return ranks
}

// ranks lists the layout in order. A ring through it enters each host, each
// node and each cache once.
func (l layout) ranks() (all []int) {
	for _, h := range l {
		for _, node := range h {
			all = append(all, node...)
		}
	}
	return all
}

// from turns the hosts, each host's nodes and each node's ranks so that root comes
// first, or with skip 1 last. All hosts turn alike, so that whatever the root,
// ranks talk to those in the same seats elsewhere, and need few connections.
func (l layout) from(r Request, skip int) layout {
	home := r.Hosts[r.Root]
	node, seat := l[home].find(r.Root)
	for _, h := range l {
		for _, ranks := range h {
			rotate(ranks, seat+skip)
		}
		rotate(h, node+skip)
	}
	rotate(l, home+skip)
	return l
}

// rotate moves element first, going round, to the front.
func rotate[T any](s []T, first int) {
	first %= len(s)
	slices.Reverse(s[:first])
	slices.Reverse(s[first:])
	slices.Reverse(s)
}
