// Package membership keeps track of ranks: which have failed or left a communicator, whether that ends the call
// in progress, and which go on afterwards. It has the clocks, locks and sockets. The decisions are made by
// the pure packages detector, consensus, reconfig and diagnose.
//
// The communicators that stem from one init share a Session, which numbers ranks by world rank:
//
//	heartbeat    drives the failure detector
//	voter        drives the consensus on who is a member
//	pinger       measures round trips, and asks peers which ranks their calls and rounds are waiting for
//	closeNotices tells of closed groups, a moment later and only the members that have not closed them too
//
// Each communicator has a Group, and so has each view in which its collectives run with recovery on.
// A Group numbers ranks as its communicator does:
//
//	rankMap      its members and their world ranks
//	failures     which of them have failed or exited
//	announcer    tells the members of a failure, and relays those of others
//	Endpoints    its resources on the transports
//	StatusPoll   which call each member is in
//	Timeouts     the op and job timeouts and the context of any call that waits
//	CallMonitor  whether the collective in progress can still succeed
//	Views        drives the recovery rounds that replace it
//	Watchdog     stands in for CallMonitor while a vendor's library carries the calls
//
// A rank has a control connection to each local peer, to a few overlay peers in each group, and to all that it
// exchanges data with. In each group it tells the connected members, once, of the error that failed it, which they
// relay. Later it tells them that it has closed the group. A connection that ends for good is a process that
// has exited, or has closed all its groups.
//
// Locks are taken in this order: voter, Session, announcer, failures (a communicator's before its view's),
// Endpoints, and then any one of the others. closeNotices takes only those of the transports and the mesh.
package membership
