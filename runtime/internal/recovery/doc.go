// Package recovery lets a communicator's collectives go on without ranks that have died.
//
// The collectives run in a view: the live ranks, with links of their own. A call keeps its input, runs, holds its
// result, and then passes the view's barrier before it returns. So if any rank has returned a result, all hold it.
//
// A view that loses a rank or a connection is discarded. The survivors then hold a recovery round
// (see membership/reconfig), which makes the next view and decides whether the interrupted call
// is complete or runs again. The round has a goroutine of its own, so sends and receives go on meanwhile,
// and a rank that is in no call takes part too.
package recovery
