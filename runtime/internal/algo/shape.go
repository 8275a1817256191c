package algo

import "slices"

// Shape is what a cost depends on. It comes from ShapeOf.
type Shape struct {
	Ranks, Hosts int
	// MaxLocal and Fewest are the ranks on the fullest and the emptiest host.
	MaxLocal, MinLocal int
	// Domains is what the function Domains says of a single host. ShapeOf leaves it 0, which counts as 1.
	Domains int

	adjacent bool // each host's ranks are
	// leaving has, for each round of halving, the most ranks of one host whose
	// partners are on another. straddles says that a rank hands over to another host first.
	leaving   [31]int32
	straddles bool
}

// ShapeOf sums up each rank's host.
func ShapeOf(hosts []int) Shape {
	var sizes, inOrder []int
	for host, ranks := range ByHost(hosts) {
		sizes = append(sizes, len(ranks))
		inOrder = append(inOrder, slices.Repeat([]int{host}, len(ranks))...)
	}
	s := Shape{Ranks: len(hosts), Hosts: len(sizes), MaxLocal: slices.Max(sizes), MinLocal: slices.Min(sizes), adjacent: slices.IsSorted(hosts)}

	p := floorPow2(s.Ranks)
	pairs := s.Ranks - p
	for seat := range pairs {
		s.straddles = s.straddles || inOrder[2*seat] != inOrder[2*seat+1]
	}
	for round := range rounds(p) {
		leaving := make([]int32, s.Hosts)
		for seat := range p {
			if host := inOrder[seated(seat, pairs)]; host != inOrder[seated(seat^1<<round, pairs)] {
				leaving[host]++
			}
		}
		s.leaving[round] = slices.Max(leaving)
	}
	return s
}

func (s Shape) n() float64      { return float64(s.Ranks) }
func (s Shape) rounds() float64 { return float64(rounds(s.Ranks)) }

// near and far are the most peers that a rank has on its own host, and on others.
func (s Shape) near() float64 { return float64(s.MaxLocal - 1) }
func (s Shape) far() float64  { return float64(s.Ranks - s.MinLocal) }

// strangers is how many ranks lie outside a rank's domain.
func (s Shape) strangers() float64 { return s.n() - s.n()/float64(max(s.Domains, 1)) }

// ifDivided is bytes, or 0 on a single domain.
func (s Shape) ifDivided(bytes float64) float64 { return bytes * float64(min(max(s.Domains-1, 0), 1)) }

// pairs is the number of pairs of a rank on the fullest host and one elsewhere.
func (s Shape) pairs() float64 { return float64(s.MaxLocal * (s.Ranks - s.MaxLocal)) }
