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

// evidence is what speaks against the current membership, first hand or not.
// Its slices are sorted, and are replaced on change since messages share them.
type evidence struct {
	exits       []Exit
	accusations []Accusation
}

func (e *evidence) empty() bool { return len(e.exits)+len(e.accusations) == 0 }

// restrict forgets what a membership has settled. Ranks never come back.
func (e *evidence) restrict(in set) {
	e.exits = slices.DeleteFunc(slices.Clone(e.exits), func(x Exit) bool { return !in[x.Rank] })
	e.accusations = slices.DeleteFunc(slices.Clone(e.accusations), func(a Accusation) bool { return !in[a[0]] || !in[a[1]] })
}

func (e *evidence) findExit(rank int) (int, bool) {
	return slices.BinarySearchFunc(e.exits, rank, func(x Exit, rank int) int { return cmp.Compare(x.Rank, rank) })
}

func (e *evidence) exited(rank int) bool {
	_, found := e.findExit(rank)
	return found
}

// noteExit reports whether x is news.
func (n *Node) noteExit(x Exit) bool {
	if !n.member(x.Rank) || x.Rank == n.cfg.Self {
		return false
	}
	i, found := n.known.findExit(x.Rank)
	if !found {
		n.known.exits = slices.Insert(slices.Clip(n.known.exits), i, x)
	}
	return !found
}

// noteAccusation reports whether a is news.
func (n *Node) noteAccusation(a Accusation) bool {
	if !n.member(a[0]) || !n.member(a[1]) {
		return false
	}
	i, found := slices.BinarySearchFunc(n.known.accusations, a, func(a, b Accusation) int {
		return cmp.Or(a[0]-b[0], a[1]-b[1])
	})
	if !found {
		n.known.accusations = slices.Insert(slices.Clip(n.known.accusations), i, a)
	}
	return !found
}

// merge takes in a message's evidence and reports whether any is news.
func (n *Node) merge(m Message) (news bool) {
	for _, x := range m.Exits {
		news = n.noteExit(x) || news
	}
	if !slices.Equal(m.Accusations, n.known.accusations) {
		for _, a := range m.Accusations {
			news = n.noteAccusation(a) || news
		}
	}
	return news
}

// living returns the members that are not known to have exited.
func (n *Node) living() set {
	s := slices.Clone(n.in)
	for _, x := range n.known.exits {
		s[x.Rank] = false
	}
	return s
}

// unsuspected returns the living members that nobody has accused.
func (n *Node) unsuspected() set {
	s := n.living()
	for _, a := range n.known.accusations {
		s[a[1]] = false
	}
	return s
}
