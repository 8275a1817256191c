package algo

import "slices"

// Placement is what a cost estimate needs to know about where the ranks are. PlacementOf makes one.
type Placement struct {
	Ranks, Hosts int
	// MaxLocal and MinLocal are the numbers of ranks on the fullest and on the emptiest host.
	MaxLocal, MinLocal int
	// Domains is the result of the function Domains, for ranks that are all on one
	// host. PlacementOf leaves it 0, which counts as 1.
	Domains int

	// adjacent says that each host's ranks have consecutive numbers.
	adjacent bool
	// hostChanges counts the ranks that are on another host than the rank before them.
	hostChanges int
	// remotePartners has, for each round of recursive halving, the most ranks of one
	// host whose partners are on another host.
	remotePartners [31]int32
	// remotePair says that before those rounds some rank hands its input to another host.
	remotePair bool
}

// PlacementOf summarizes the ranks' hosts, which are numbered as in Request.Hosts.
func PlacementOf(hosts []int) Placement {
	var sizes []int
	for _, ranks := range ByHost(hosts) {
		sizes = append(sizes, len(ranks))
	}
	s := Placement{
		Ranks: len(hosts), Hosts: len(sizes),
		MaxLocal: slices.Max(sizes), MinLocal: slices.Min(sizes),
		adjacent: slices.IsSorted(hosts),
	}
	for rank := 1; rank < s.Ranks; rank++ {
		if hosts[rank] != hosts[rank-1] {
			s.hostChanges++
		}
	}

	// Recursive halving orders its members by host.
	hostOf := slices.Sorted(slices.Values(hosts))
	p := floorPow2(s.Ranks)
	pairs := s.Ranks - p
	for pair := range pairs {
		if hostOf[2*pair] != hostOf[2*pair+1] {
			s.remotePair = true
		}
	}
	for round := range rounds(p) {
		counts := make([]int32, s.Hosts)
		for virtual := range p {
			host := hostOf[memberOf(virtual, pairs)]
			if host != hostOf[memberOf(virtual^1<<round, pairs)] {
				counts[host]++
			}
		}
		s.remotePartners[round] = slices.Max(counts)
	}
	return s
}

func (s Placement) n() float64      { return float64(s.Ranks) }
func (s Placement) rounds() float64 { return float64(rounds(s.Ranks)) }

// localPeers returns the most peers that a rank has on its own host.
func (s Placement) localPeers() float64 { return float64(s.MaxLocal - 1) }

// remotePeers returns the most peers that a rank has on other hosts.
func (s Placement) remotePeers() float64 { return float64(s.Ranks - s.MinLocal) }

// outsideDomain returns how many ranks are outside a rank's domain.
func (s Placement) outsideDomain() float64 { return s.n() - s.n()/float64(max(s.Domains, 1)) }

// ifSeveralDomains returns bytes, or 0 if there is only one domain.
func (s Placement) ifSeveralDomains(bytes float64) float64 {
	if s.Domains > 1 {
		return bytes
	}
	return 0
}

// crossHostPairs returns the number of pairs of a rank on the fullest host and a rank elsewhere.
func (s Placement) crossHostPairs() float64 { return float64(s.MaxLocal * (s.Ranks - s.MaxLocal)) }
