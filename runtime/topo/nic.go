package topo

import (
	"cmp"
	"slices"
)

// maxSpeed bounds the speed of a NIC, in Mbit/s.
const maxSpeed = 1 << 30

// NIC is a network interface, an RDMA port, or both. Discovery finds the interfaces of the network namespace
// that mounted sysfs.
type NIC struct {
	Name    string `json:"name"`                       // the interface's name, or else the RDMA device's, or else the BusID
	Speed   int64  `json:"speed_bits_per_s,omitempty"` // in bits per second
	MTU     int    `json:"mtu,omitempty"`
	Node    int    `json:"node"`
	Virtual bool   `json:"virtual,omitempty"` // it has no hardware under it; a bond or a VLAN on hardware is not virtual
	Down    bool   `json:"down,omitempty"`
	BusID   string `json:"bus_id,omitempty"`
	RDMA    string `json:"rdma,omitempty"` // the RDMA device, such as mlx5_0
	Port    int    `json:"port,omitempty"` // its port, from 1
	Fabric  Fabric `json:"fabric,omitempty"`
}

// Fabric is the kind of network at an RDMA port.
type Fabric string

// These are the fabrics that sysfs distinguishes.
const (
	InfiniBand Fabric = "InfiniBand"
	RoCE       Fabric = "RoCE"
)

// NICsFor returns all NICs, best first for a rank on the given NUMA node. A node of -1 means no preference. A
// NIC is better if it is up, then if it is not virtual, then if it is faster, and then if it is on that node.
// turn rotates the order of equally good NICs, each time to another PCIe switch if there is one, so that ranks
// which pass 0, 1, 2 and so on use different NICs.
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
		spread := h.spread(rest[:n])
		first := (turn%n + n) % n // turn may be negative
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

// spread orders nics so that consecutive ones share as little of the PCIe tree as possible.
func (h *Host) spread(nics []NIC) []NIC {
	paths := make([]nicPath, len(nics))
	for i, nic := range nics {
		chain := h.switchesAbove(nic.BusID)
		slices.Reverse(chain)
		paths[i] = nicPath{nic, append(chain, nic.BusID)}
	}
	return interleave(paths)
}

// nicPath is a NIC and the bus ids of the switches that lead to it, ending with its own.
type nicPath struct {
	nic   NIC
	chain []string
}

// interleave groups the paths by their first bus id, orders each group recursively, and takes one NIC from each
// group in turn.
func interleave(paths []nicPath) (nics []NIC) {
	var subtrees [][]nicPath
	index := map[string]int{}
	for _, b := range paths {
		if len(b.chain) == 0 {
			nics = append(nics, b.nic)
			continue
		}
		i, seen := index[b.chain[0]]
		if !seen {
			i = len(subtrees)
			subtrees = append(subtrees, nil)
			index[b.chain[0]] = i
		}
		subtrees[i] = append(subtrees[i], nicPath{b.nic, b.chain[1:]})
	}
	ordered := make([][]NIC, len(subtrees))
	for i, subtree := range subtrees {
		ordered[i] = interleave(subtree)
	}
	for round := 0; len(nics) < len(paths); round++ {
		for _, subtree := range ordered {
			if round < len(subtree) {
				nics = append(nics, subtree[round])
			}
		}
	}
	return nics
}
