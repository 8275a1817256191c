package consensus

import "slices"

// counted returns the members less those that are proven never to vote on the next epoch.
func (n *Node) counted() set {
	s := slices.Clone(n.in)
	for _, x := range n.evidence.exits {
		if x.LastVote <= n.epoch {
			s[x.Rank] = false
		}
	}
	return s
}

// quorum reports whether s has more than half of counted, or half with its
// lowest rank.
//
// Leaders may know of different exits and so count differently. But no voter is
// ever uncounted, so a quorum by any one count is also a quorum by the count
// that knows every exit, and two of those intersect.
func quorum(s, counted set) bool {
	have, total, lowest := 0, 0, false
	for rank, counts := range counted {
		if !counts {
			continue
		}
		if s[rank] {
			have++
			lowest = lowest || total == 0
		}
		total++
	}
	return 2*have > total || 2*have == total && lowest
}

// backtracks bounds the search for a membership. It is exhaustive when
// suspicions involve at most nine ranks.
const backtracks = 256

// choose returns a quorum of candidates with no suspicion within it, or nil.
func (n *Node) choose(candidates set) set {
	keep := slices.Clone(candidates)
	for _, a := range n.evidence.suspicions {
		if a[0] == a[1] {
			keep[a[0]] = false
		}
	}
	willing := slices.Clone(keep)
	c := cover{suspicions: n.evidence.suspicions, counted: n.counted(), budget: backtracks}
	if keep = c.search(keep); keep == nil {
		return nil
	}
	// A rank that was dropped early can stay if all the ranks that it conflicts with were dropped later.
	for rank := range keep {
		if willing[rank] && !keep[rank] {
			keep[rank] = !slices.ContainsFunc(c.suspicions, func(a Suspicion) bool {
				return a[0] == rank && keep[a[1]] || a[1] == rank && keep[a[0]]
			})
		}
	}
	return keep
}

// cover searches for the ranks to drop so that no suspicion remains.
type cover struct {
	suspicions []Suspicion
	counted    set
	budget     int
}

// search drops the worst rank first. Only if that leaves no quorum does it
// drop the ranks that conflict with that one instead. It may change keep.
func (c *cover) search(keep set) set {
	if !quorum(keep, c.counted) {
		return nil
	}
	worst := c.worst(keep)
	if worst == none {
		return keep
	}
	without := slices.Clone(keep)
	without[worst] = false
	if found := c.search(without); found != nil || c.budget == 0 {
		return found
	}
	c.budget--
	for _, a := range c.suspicions {
		if a[0] == worst {
			keep[a[1]] = false
		} else if a[1] == worst {
			keep[a[0]] = false
		}
	}
	return c.search(keep)
}

// worst returns the rank that is party to most suspicions within keep. On a
// tie it returns the one that is suspected more often, and then the higher one.
func (c *cover) worst(keep set) int {
	if len(c.suspicions) == 0 {
		return none
	}
	score := make([]int, len(keep))
	for _, a := range c.suspicions {
		if keep[a[0]] && keep[a[1]] {
			score[a[0]] += len(keep)
			score[a[1]] += len(keep) + 1
		}
	}
	worst, most := none, 1
	for rank, s := range score {
		if s >= most {
			worst, most = rank, s
		}
	}
	return worst
}
