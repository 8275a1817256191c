package topocmd

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

// maxRows bounds a matrix, whose size is the square of its number of rows.
const maxRows = 64

// matrix holds the path between each pair of devices, NUMA nodes, ranks or servers.
type matrix struct {
	Names   []string `json:"names"`
	Paths   [][]path `json:"paths"`
	Omitted int      `json:"omitted,omitempty"` // the number of rows beyond maxRows
	// Between is the path from host memory to another host's.
	Between *path `json:"between_hosts,omitempty"`

	headings string   // the headings of extra columns, each after a tab
	notes    []string // each row's cells in those columns, each after a tab
}

type path struct {
	Route topo.Route `json:"route"`
	Wires int        `json:"wires,omitempty"`
	Link  string     `json:"link"`
	Chunk int        `json:"chunk_bytes"`
}

func describe(p topo.Path) path { return path{p.Route, p.Wires, p.Link.String(), p.Link.Chunk()} }

func newMatrix(names []string, between func(row, column int) topo.Path) matrix {
	n := min(len(names), maxRows)
	m := matrix{Names: names[:n], Omitted: len(names) - n, Paths: make([][]path, n), notes: make([]string, n)}
	for row := range n {
		for column := range n {
			m.Paths[row] = append(m.Paths[row], describe(between(row, column)))
		}
	}
	return m
}

// legend is in the order in which it is printed.
var legend = []struct {
	route   topo.Route
	meaning string
}{
	{topo.Local, "the same device"},
	{topo.SharedMemory, "shared memory between processes"},
	{topo.NVLink, "NVLink"},
	{topo.XGMI, "xGMI"},
	{topo.HCCS, "HCCS"},
	{topo.Relayed, "wires, through a third accelerator"},
	{topo.C2C, "wires to the CPU"},
	{topo.OneSwitch, "one PCIe switch"},
	{topo.Switches, "several PCIe switches"},
	{topo.HostBridge, "PCIe, through the CPU"},
	{topo.AcrossNodes, "PCIe, across NUMA nodes"},
	{topo.Network, "the network between hosts"},
}

func (m matrix) text() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	var used []path
	use := func(p path) {
		p.Wires = 0
		if !slices.Contains(used, p) {
			used = append(used, p)
		}
	}
	fmt.Fprintf(table, "\t%s%s\n", strings.Join(m.Names, "\t"), m.headings)
	for row, paths := range m.Paths {
		fmt.Fprint(table, m.Names[row])
		for column, p := range paths {
			if row == column && p.Route == topo.Local {
				fmt.Fprint(table, "\tX")
				continue
			}
			use(p)
			fmt.Fprintf(table, "\t%s%s", p.Route, unlessZero("x%d", p.Wires))
		}
		fmt.Fprintln(table, m.notes[row])
	}
	if m.Omitted > 0 {
		fmt.Fprintf(table, "and %d more\n", m.Omitted)
	}
	if m.Between != nil {
		use(*m.Between)
	}
	if len(used) > 0 {
		fmt.Fprintln(table, "\nROUTE\tLINK\tCHUNK\tMEANING")
	}
	for _, entry := range legend {
		for _, p := range used {
			if p.Route == entry.route {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.Route, p.Link, units.Bytes(int64(p.Chunk)), entry.meaning)
			}
		}
	}
	_ = table.Flush() // to memory
	return b.String()
}
