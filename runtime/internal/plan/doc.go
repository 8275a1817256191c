// Package plan describes what one rank does in a collective, without sizes,
// addresses or transports. Package algo builds plans, and the engine runs them.
//
// A plan is a list of steps. Each step reduces or copies chunks from its sources
// to its destinations. A long call is divided into segments, and the engine runs
// all the steps once for each segment.
//
// What a chunk is depends on the collective:
//
//   - All-reduce, reduce, broadcast and the scans are partitioned. A segment is a range of
//     the buffer, and is divided into Plan.Chunks adjacent chunks.
//   - The others work on blocks, one for each rank. A segment is the same range of
//     every block, and chunk i is that range of rank i's block. A buffer that
//     holds a single block has only the chunk whose number is its owner's rank.
//
// In a call that is in place, chunk i of Input is the same memory as chunk i of Output.
//
// The package also defines a call's Signature, which every message carries.
package plan
