package consensus

import (
	"cmp"
	"slices"
)

// set holds a flag for each rank.
type set []bool

func allBut(size int, out []int) set {
	s := make(set, size)
	for rank := range s {
		s[rank] = true
	}
	for _, rank := range out {
		s[rank] = false
	}
	return s
}

// ranks lists those that are in the set, or those that are not.
func (s set) ranks(in bool) []int {
	var ranks []int
	for rank, flag := range s {
		if flag == in {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// evidence is what this rank has seen or been told against the current membership.
// Its slices are sorted, and are replaced on change since messages share them.
type evidence struct {
	exits      []Exit
	suspicions []Suspicion
}

func (e *evidence) empty() bool { return len(e.exits)+len(e.suspicions) == 0 }

// restrict forgets what a membership has settled. Ranks never come back.
func (e *evidence) restrict(in set) {
	e.exits = slices.DeleteFunc(slices.Clone(e.exits), func(x Exit) bool { return !in[x.Rank] })
	e.suspicions = slices.DeleteFunc(slices.Clone(e.suspicions), func(a Suspicion) bool { return !in[a[0]] || !in[a[1]] })
}

func (e *evidence) findExit(rank int) (int, bool) {
	return slices.BinarySearchFunc(e.exits, rank, func(x Exit, rank int) int { return cmp.Compare(x.Rank, rank) })
}

func (e *evidence) exited(rank int) bool {
	_, found := e.findExit(rank)
	return found
}

// noteExit reports whether x is new.
func (n *Node) noteExit(x Exit) bool {
	if !n.member(x.Rank) || x.Rank == n.cfg.Self {
		return false
	}
	i, found := n.evidence.findExit(x.Rank)
	if !found {
		n.evidence.exits = slices.Insert(slices.Clip(n.evidence.exits), i, x)
	}
	return !found
}

// noteSuspicion reports whether a is new.
func (n *Node) noteSuspicion(a Suspicion) bool {
	if !n.member(a[0]) || !n.member(a[1]) {
		return false
	}
	i, found := slices.BinarySearchFunc(n.evidence.suspicions, a, func(a, b Suspicion) int {
		return cmp.Or(a[0]-b[0], a[1]-b[1])
	})
	if !found {
		n.evidence.suspicions = slices.Insert(slices.Clip(n.evidence.suspicions), i, a)
	}
	return !found
}

// merge takes in a message's evidence and reports whether any of it is new.
func (n *Node) merge(m Message) (isNew bool) {
	for _, x := range m.Exits {
		isNew = n.noteExit(x) || isNew
	}
	if !slices.Equal(m.Suspicions, n.evidence.suspicions) {
		for _, a := range m.Suspicions {
			isNew = n.noteSuspicion(a) || isNew
		}
	}
	return isNew
}

// alive returns the members that are not known to have exited.
func (n *Node) alive() set {
	s := slices.Clone(n.in)
	for _, x := range n.evidence.exits {
		s[x.Rank] = false
	}
	return s
}

// unsuspected returns the members that have not exited and that nobody suspects.
func (n *Node) unsuspected() set {
	s := n.alive()
	for _, a := range n.evidence.suspicions {
		s[a[1]] = false
	}
	return s
}
