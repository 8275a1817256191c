// Package consensus decides which ranks go on after a failure.
//
// It does no I/O and reads no clock: evidence, messages and the time go in, and messages come out.
// Messages may be lost, repeated or reordered. Ranks are world ranks.
//
// # Terms
//
//   - An epoch is one membership. Epoch 0 has all ranks, and each later one has fewer.
//   - An instance is the run of Paxos in which the members of one epoch choose the next.
//   - Evidence is what speaks against the current membership. An exit is proof that a rank will never act
//     again. A suspicion says that two ranks cannot stay together, without saying which of them is at fault.
//   - A rank votes when it promises or accepts a ballot. It first records the number of the epoch that it votes on
//     in a place where its local peers can read it after its exit.
//   - The counted ranks are the members, less those that are proven to have exited without voting.
//   - A quorum is more than half of the counted ranks, or half of them with the lowest.
//
// # Messages
//
// The leader is normally the lowest member that nobody suspects.
//
//	member                     leader
//	   | ------ Request ------> |   the member's evidence
//	   | <----- Prepare ------- |
//	   | ------ Promise ------> |   any value accepted before, and more evidence
//	   | <----- Accept -------- |   a quorum in which no rank suspects another
//	   | ------ Accepted -----> |
//	   | <----- Decided ------- |   also sent to the ranks that are left out
//
// Every message carries the sender's latest decision, so any message brings a rank up to date.
//
// # Invariants
//
//   - At most one membership is chosen for each epoch. That rests on the quorum rule alone: evidence and
//     timers decide only who leads and what is proposed.
//   - Each membership is a quorum of the one before it, and a rank that is left out never comes back.
//   - A rank that nobody suspects is left out only if it has exited, or has been silent for Config.Timeout.
package consensus
