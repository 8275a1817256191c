package topo_test

import (
	"fmt"
	"log"

	"github.com/goccl/goccl/runtime/topo"
)

// List this host's NICs, best first for the CPUs that this process may use.
func ExampleLoad() {
	host, err := topo.Load("")
	if err != nil {
		log.Fatal(err)
	}
	for _, nic := range host.NICsFor(host.NodeOf(topo.Affinity()), 0) {
		fmt.Println(nic.Name, nic.Speed)
	}
}

func ExampleHost_Path() {
	host := &topo.Host{Nodes: []topo.Node{{ID: 0}}}
	here := topo.Place{Host: "node0", Process: 1}
	fmt.Println(host.Path(here, topo.Place{Host: "node0", Process: 2}).Route)
	fmt.Println(host.Path(here, topo.Place{Host: "node1", Process: 1}).Route)
	// Output:
	// SHM
	// NET
}
