// Package algo holds the algorithms of the collectives. Each is a pure function
// from a rank and its group to that rank's plan, with an estimate of what the plan costs.
//
// The algorithms are written with a builder, in these terms:
//
//   - A group is the ranks that run one pattern together, in order. It may be all
//     ranks, or a part of them such as one host's.
//   - A member is an index into the group, and not a rank.
//   - A unit is the adjacent chunks that the pattern handles as one piece.
//   - A contribution is one rank's input to a reduction. The weight of a partial
//     result is the number of contributions in it.
//   - A domain is the ranks of a host that share a NUMA node and a last-level cache.
//
// The algorithms follow the placement of the ranks, whatever their order:
//
//   - In Ring, Binomial and Tree, each ring or tree enters each host, NUMA node and last-level cache once.
//   - In HalvingDoubling, the partners that exchange the most are the nearest.
//   - A Hierarchy all-reduce has a channel for each rank of the smallest host, spread over the NUMA
//     nodes. A channel crosses between two nodes, or two caches, once each way.
//   - OneShot, TwoShot, Pairwise, Bruck and all scans go by rank alone.
//
// Tree and Hierarchy start an all-reduce's next segment while the last is between hosts.
// AllToAllV, GatherV and ScatterV never relay a block, because a third rank would not know its length.
//
// docs/architecture.md says how to add an algorithm.
package algo
