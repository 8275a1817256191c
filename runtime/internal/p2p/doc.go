// Package p2p matches sends with receives, and moves their data.
//
// A message of up to the eager limit is sent at once. A longer one waits at its sender, in a rendezvous:
//
//	sender                      receiver
//	request to send   ───────►  matches a receive, now or later
//	                  ◄───────  clear to send
//	data, data, ...   ───────►
//
// All of these travel as frames, each of which is one message of the link and says in its signature what kind it is.
// An eager message or a request to send takes its place in the sender's order, and goes to the first posted receive that matches it.
// If there is none, it becomes an unexpected message on the heap. The other frames may come between any two, so
// a long message holds up nothing while it waits for its receive.
//
// A rank reads a link while one of its operations depends on that peer. It also drains a link when it is blocked and finds the link
// full, and when a blocked sender asks for that on the control connection. Unexpected messages have a limit.
// Draining stops at half of it, which makes the senders wait. The other half is for reading past earlier
// messages to a frame that a rendezvous, or the program, is waiting for.
//
// A [Matcher] is the task of a progress loop. It never waits for any one operation, so two that are both pending cannot block each other.
package p2p
