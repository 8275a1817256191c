// Package reconfig is the recovery round, in which the ranks that are left of a communicator make its next view.
// The round also decides whether the call that a failure interrupted completes or runs again.
//
// It does no I/O and reads no clock: messages, the membership and the time go in, and messages and
// instructions come out. Messages between two ranks must arrive in order, and must not be lost unless one
// of the two is evicted. Ranks are world ranks.
//
// # Terms
//
//   - A view is a set of ranks with buffers and links of its own. With recovery on, a communicator's collectives
//     run in one view until it fails. Shrink makes a view too, which becomes a new communicator.
//   - One Node serves a communicator and all that are shrunk from it. Its generation counts their views.
//   - The participants of a round are the ranks that have neither been evicted nor closed the communicator.
//     Only package consensus evicts, so a round waits for a vote while this rank has lost a participant.
//   - The coordinator is the first participant. It answers its own messages like any other.
//   - An attempt is one pass through the messages below. A change of coordinator or of participants starts another.
//
// # Messages
//
//	participant                 coordinator
//	     | ------ Request ------> |   unless a Prepare has come already
//	     | <----- Prepare ------- |   makes the participant leave its view
//	     | ------ Report -------> |   its CallState
//	     | <----- Decision ------ |   the members, the generation, and the last call that completes
//	  (open the view)             |
//	     | ------ Ready --------> |   its endpoint's address
//	     | <----- Addresses ----- |
//	  (attach to the peers)       |
//
// # Invariants
//
//   - No rank uses a view before all its members have reported, and so have left every earlier view. A view
//     has every rank that is neither evicted nor closed. So two groups never both go on.
//   - All ranks that use a view have the same Decision, and no other view in use has its generation.
//   - A call that any rank has returned, even one that has died since, completes and is never run again.
//   - A round ends once failures stop, if all participants take part. A rank that waits long has the failure
//     detector probe the ranks that it waits for, since no heartbeat may be using that path.
package reconfig
