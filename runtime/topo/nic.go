package topo

import (
	"cmp"
	"slices"
)

// maxSpeed bounds the speed of a NIC, in Mbit/s.
const maxSpeed = 1 << 30

// NIC is a network interface, an RDMA port, or both. Those of sysfs are the
// ones in the network namespace that mounted it.
type NIC struct {
	Name    string `json:"name"`                       // of the interface; without one, of the RDMA device or else the BusID
	Speed   int64  `json:"speed_bits_per_s,omitempty"` // in bits per second
	MTU     int    `json:"mtu,omitempty"`
	Node    int    `json:"node"`
	Virtual bool   `json:"virtual,omitempty"` // no hardware is under it, as there is under a bond or a VLAN
	Down    bool   `json:"down,omitempty"`
	BusID   string `json:"bus_id,omitempty"`
	RDMA    string `json:"rdma,omitempty"` // the RDMA device, such as mlx5_0
	Port    int    `json:"port,omitempty"` // its port, from 1
	Fabric  Fabric `json:"fabric,omitempty"`
}

// Fabric is the kind of network at an RDMA port.
type Fabric string

// The fabrics that sysfs tells apart.
const (
	InfiniBand Fabric = "InfiniBand"
	RoCE       Fabric = "RoCE"
)

// NICsFor returns all NICs, best first for a rank on a NUMA node, or on any if
// node is -1. Best is up, then not virtual, then fastest, then on that node.
// Successive turns rotate among equally good NICs, each time to another PCIe
// switch if there is one, so ranks that take turns 0, 1, 2... spread out.
func (h *Host) NICsFor(node, turn int) []NIC {
	better := func(a, b NIC) int {
		return cmp.Or(
			falseFirst(a.Down, b.Down),
			falseFirst(a.Virtual, b.Virtual),
			cmp.Compare(b.Speed, a.Speed),
			falseFirst(node >= 0 && a.Node != node, node >= 0 && b.Node != node),
		)
	}
	nics := slices.Clone(h.NICs)
	slices.SortStableFunc(nics, better)
	for rest := nics; len(rest) > 0; {
		n := 1
		for n < len(rest) && better(rest[0], rest[n]) == 0 {
			n++
		}
		spread, first := h.spread(rest[:n]), (turn%n+n)%n
		copy(rest, spread[first:])
		copy(rest[n-first:], spread[:first])
		rest = rest[n:]
	}
	return nics
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// spread returns nics in an order in which neighbours share as little of the PCIe tree as can be.
func (h *Host) spread(nics []NIC) []NIC {
	branches := make([]branch, len(nics))
	for i, nic := range nics {
		way := h.switchesAbove(nic.BusID)
		slices.Reverse(way)
		branches[i] = branch{nic, append(way, nic.BusID)}
	}
	return deal(branches)
}

// branch is a NIC and the bus ids on the way down to it.
type branch struct {
	nic NIC
	way []string
}

// deal takes one NIC in turn from each of the subtrees that the branches start with.
func deal(branches []branch) (nics []NIC) {
	var subtrees [][]branch
	index := map[string]int{}
	for _, b := range branches {
		if len(b.way) == 0 {
			nics = append(nics, b.nic)
			continue
		}
		i, seen := index[b.way[0]]
		if !seen {
			i = len(subtrees)
			subtrees, index[b.way[0]] = append(subtrees, nil), i
		}
		subtrees[i] = append(subtrees[i], branch{b.nic, b.way[1:]})
	}
	hands := make([][]NIC, len(subtrees))
	for i, subtree := range subtrees {
		hands[i] = deal(subtree)
	}
	for round := 0; len(nics) < len(branches); round++ {
		for _, hand := range hands {
			if round < len(hand) {
				nics = append(nics, hand[round])
			}
		}
	}
	return nics
}
