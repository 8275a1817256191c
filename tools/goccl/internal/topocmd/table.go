package topocmd

import (
	"fmt"

	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// maxRankRows is the most ranks that get a row each. A larger table has a row for each server.
const maxRankRows = 16

func tableReport(file string, table *topo.RankTable) *report {
	var servers [][]int // the ranks of each, in the order of their first
	serverOf := map[string]int{}
	for number, rank := range table.Ranks {
		i, seen := serverOf[rank.Server]
		if !seen {
			i = len(servers)
			servers = append(servers, nil)
			serverOf[rank.Server] = i
		}
		servers[i] = append(servers[i], number)
	}
	return &report{Ranks: table.Ranks, Matrix: tableMatrix(table, servers), tree: tableTree(file, table, servers)}
}

func tableTree(file string, table *topo.RankTable, servers [][]int) *treeNode {
	root := newNode(file, words.Counted(len(table.Ranks), "rank"), words.Counted(len(servers), "server"))
	pods := map[string]*treeNode{"": root}
	for i, ranks := range servers {
		first := table.Ranks[ranks[0]]
		if pods[first.SuperPod] == nil {
			pods[first.SuperPod] = root.add(newNode("super pod " + first.SuperPod))
		}
		address := "no host address"
		if first.Address != "" {
			address = "address " + first.Address
		}
		server := pods[first.SuperPod].add(newNode(fmt.Sprint("server", i), "id "+first.Server, address))
		for _, number := range ranks {
			rank := table.Ranks[number]
			server.add(newNode(fmt.Sprint("rank", number), fmt.Sprint("device ", rank.Device), unlessZero("port %d", rank.Port)))
		}
	}
	return root
}

func tableMatrix(table *topo.RankTable, servers [][]int) matrix {
	var names []string
	if len(table.Ranks) <= maxRankRows {
		for number := range table.Ranks {
			names = append(names, fmt.Sprint("rank", number))
		}
		return newMatrix(names, table.Path)
	}
	for i := range servers {
		names = append(names, fmt.Sprint("server", i))
	}
	m := newMatrix(names, func(row, column int) topo.Path {
		return table.Path(servers[row][0], servers[column][len(servers[column])-1])
	})
	m.headings = "\tRANKS"
	for row := range m.notes {
		m.notes[row] = "\t" + words.Ranges(servers[row])
	}
	return m
}
