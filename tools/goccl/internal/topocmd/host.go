package topocmd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/tools/goccl/internal/units"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// hostView lays a host out as a tree, and gathers the rows of its matrix.
type hostView struct {
	*topo.Host
	root   *treeNode
	nodes  map[int]*treeNode
	pci    map[string]*treeNode
	names  []string
	places []topo.Place
}

func hostReport(title string, h *topo.Host) *report {
	v := hostView{Host: h, root: newNode(title, hostFacts(h)...), nodes: map[int]*treeNode{}, pci: map[string]*treeNode{}}
	for _, node := range h.Nodes {
		v.nodes[node.ID] = v.root.add(newNode(fmt.Sprint("NUMA", node.ID), unlessZero("CPUs %s", words.Ranges(node.CPUs))))
	}
	v.addPCI()
	for _, a := range h.Accelerators {
		v.pci[a.BusID].name = fmt.Sprint("GPU", a.Index)
		v.addRow(v.pci[a.BusID].name, topo.Place{BusID: a.BusID, Node: a.Node})
	}
	v.addNICs()
	for _, node := range h.Nodes {
		v.addRow(v.nodes[node.ID].name, topo.Place{Node: node.ID})
	}
	return &report{Host: h, Matrix: v.matrix(), tree: v.root, wires: v.addWires()}
}

func hostFacts(h *topo.Host) (facts []string) {
	cpus := 0
	for _, node := range h.Nodes {
		cpus += len(node.CPUs)
	}
	if cpus > 0 {
		facts = append(facts, words.Counted(cpus, "CPU"))
	}
	if len(h.Cores) > 0 {
		facts = append(facts, words.Counted(len(h.Cores), "core"))
	}
	for _, cache := range h.Caches {
		facts = append(facts, fmt.Sprintf("L%d %s", cache.Level, units.Bytes(cache.Size)))
	}
	return append(facts, unlessZero("cgroup limit %.4g CPUs", h.CPULimit))
}

// parentOf returns the tree node with the given bus id, or else that of the NUMA node, or else the root.
func (v *hostView) parentOf(busID string, node int) *treeNode {
	return cmp.Or(v.pci[busID], v.nodes[node], v.root)
}

func (v *hostView) addPCI() {
	for _, p := range v.PCI {
		v.pci[p.BusID] = newNode("PCI", p.BusID, unlessZero("%g GT/s", p.Rate), unlessZero("x%d", p.Width))
	}
	for _, p := range v.PCI {
		parent := v.parentOf(p.Parent, p.Node)
		parent.add(v.pci[p.BusID])
		if p.Parent != "" {
			parent.name = "switch"
		}
	}
}

func (v *hostView) addRow(name string, place topo.Place) {
	v.names = append(v.names, name)
	v.places = append(v.places, place)
}

// addNICs adds the NICs to the tree. Each physical NIC also gets a short name and a row in the matrix.
func (v *hostView) addNICs() {
	virtual := newNode("virtual")
	for _, nic := range v.NICs {
		facts := []string{unlessZero("%g Gb/s", float64(nic.Speed)/1e9), unlessZero("MTU %d", nic.MTU), string(nic.Fabric)}
		if nic.RDMA != "" {
			facts = append(facts, fmt.Sprintf("%s port %d", nic.RDMA, nic.Port))
		}
		if nic.Down {
			facts = append(facts, "down")
		}
		if nic.Virtual {
			virtual.add(newNode(nic.Name, facts...))
			continue
		}
		name := fmt.Sprint("NIC", len(v.names)-len(v.Accelerators))
		if p := v.pci[nic.BusID]; p != nil && nic.Name == nic.BusID { // a file gave its class alone
			p.name = name
			p.facts = newNode(name, append(p.facts, facts...)...).facts
		} else {
			v.parentOf(nic.BusID, nic.Node).add(newNode(name, append([]string{nic.Name}, facts...)...))
		}
		v.addRow(name, topo.Place{BusID: cmp.Or(nic.BusID, name), Node: nic.Node})
	}
	if len(virtual.children) > 0 {
		v.root.add(virtual)
	}
}

// addWires notes each accelerator's wires in the tree, and returns them once each as edges.
func (v *hostView) addWires() (edges []edge) {
	switches, drawn := newNode("accelerator switches"), map[edge]bool{}
	for _, a := range v.Accelerators {
		from, totals := v.pci[a.BusID], map[topo.Route]int{}
		for _, wire := range a.Wires {
			totals[wire.Route] += wire.Count
			e := edge{from, v.pci[wire.Target], fmt.Sprintf("%sx%d", wire.Route, wire.Count)}
			if wire.Route == topo.C2C {
				e.to = v.parentOf("", a.Node)
			} else if wire.Target == "" {
				e.to = switches
			}
			if e.to != nil && e.to != from && !drawn[edge{e.to, from, e.label}] {
				edges = append(edges, e)
				drawn[e] = true
			}
		}
		for _, entry := range legend {
			if count := totals[entry.route]; count > 0 {
				from.facts = append(from.facts, fmt.Sprintf("%sx%d", entry.route, count))
			}
		}
	}
	return edges
}

func (v *hostView) matrix() matrix {
	m := newMatrix(v.names, func(row, column int) topo.Path {
		other := v.places[column]
		other.Process = 1
		return v.Path(v.places[row], other)
	})
	m.Between = new(describe(v.Path(topo.Place{Host: "one"}, topo.Place{Host: "another"})))
	m.headings = "\tNUMA\tCPUS"
	for row := range m.notes {
		id, cpus := "-", ""
		if i := slices.IndexFunc(v.Nodes, func(n topo.Node) bool { return n.ID == v.places[row].Node }); i >= 0 {
			id = strconv.Itoa(v.Nodes[i].ID)
			cpus = words.Ranges(v.Nodes[i].CPUs)
		}
		m.notes[row] = "\t" + id + "\t" + cmp.Or(cpus, "-")
	}
	return m
}
