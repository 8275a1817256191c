// Package engine compiles a plan into a program, and executes programs.
//
// A plan says which chunks a rank combines and where they go. A [Program] is that plan for one [Shape] of
// call: a flat list of operations, such as send, peek, reduce, copy and release, whose links, offsets and
// lengths are resolved. Every choice of how to carry out a step is made once, by the compiler. Only the
// caller's addresses are left open, so calls of the same shape share a program.
//
// A long call is divided into segments. The operations for one segment are a pass. Consecutive passes
// that differ only in how far they are into the caller's buffers are stored once, with a count.
//
// [Engine.Advance] is the one executor. It never blocks: at a link that is not ready it keeps its
// position and returns, and a later Advance, on any goroutine, goes on from there.
package engine
