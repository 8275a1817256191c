// Package simulation has only tests. They run the real detector, consensus and reconfig of every rank together, on
// virtual time and a virtual network, with crashes, stalls, delays and partitions at any step. Only the driver
// and the collective calls are modelled.
//
// A seed determines a whole run. To try more seeds, or to replay one with its trace:
//
//	go test ./runtime/internal/membership/simulation -run TestSimulation -seeds 100000
//	go test ./runtime/internal/membership/simulation -run TestSimulation -seed 17
package simulation
