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
// docs/architecture.md says how to add an algorithm.
package algo
