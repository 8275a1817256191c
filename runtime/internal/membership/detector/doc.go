// Package detector finds the ranks that have stopped answering.
//
// It does no I/O and reads no clock: messages, the results of dials and the time go in, and messages, dials
// and overdue peers come out. Ranks are world ranks.
//
// # Terms
//
//   - A monitored peer is one that this rank sends heartbeats to. They are the ranks 1, 2, 4... places on, so each
//     rank is monitored by a few others, some of them on other machines. Probe adds a peer until its next answer.
//   - The timeout is the node timeout of GOCCL_TIMEOUT. A peer is overdue once a heartbeat has gone unanswered for that long.
//   - An indirect probe asks a third rank to try a silent peer. It tells a dead peer from a broken path.
//   - A rank is isolated if no other machine gives any sign of life, even when it is dialled.
//
// # Messages
//
//	monitor                 peer                 third rank
//	   | ------ Ping ------> |                       |   once in each period
//	   | <----- Ack -------- |                       |
//	   | ------ Ping ------x |                       |   the silence begins
//	   | ------ dial ------x |                       |   from a quarter of the timeout on, if the peer is remote
//	   | --------------- IndirectPing -------------> |   from half of the timeout on
//	   |                     | <------- Ping ------- |
//	   |                     | -------- Ack -------> |
//	   | <-------------- IndirectAck --------------- |
//
// # Invariants
//
//   - A peer that answers each heartbeat within the timeout is never overdue, whatever its program is doing.
//   - Time by which this rank was itself woken late does not count as a peer's silence.
//   - A remote peer is overdue only after a new connection has been tried since the timeout ran out.
//   - An isolated rank suspects no rank on another machine, unless its own machine has a quorum. All others look
//     silent to it, but what it sends may still arrive and would have them evicted.
package detector
