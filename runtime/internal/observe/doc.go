// Package observe records what a rank does.
//
// A Recorder belongs to one rank in one init, and has a Comm for each communicator.
// A Comm has two CallStats, one for collectives and one for sends and receives. Each
// always keeps a flight recorder of its last calls, and counters of all of them. On
// request, calls are also logged, or written to a profile.
//
// # Concurrency
//
// The fields that every call updates have a single writer: whichever goroutine is
// running that CallStats' calls. The two of a Comm may be in use at once. A writer uses plain stores, so that recording costs a
// few nanoseconds and never waits for a cache line. Readers take no lock either, and
// may see the fields a call apart from each other. These races are deliberate, so the
// functions on both sides are marked go:norace.
//
// # Profiles
//
// Each rank writes one trace, JOB.RANK.json. The file is brought up to date at the threshold
// profile-flush and whenever a call fails, and includes the calls and recovery phases in
// progress. It ends with a warning at GOCCL_PROFILE_MAX or when the disk is full; a call
// takes about 230 bytes.
//
// Two rules bound a profile's cost. After a burst of about 10,000 calls, identical calls that
// come faster than profile-merge-period are merged into one event, which covers at most
// profile-merge-limit. And at most 32,768 events wait to be written; the rest are dropped
// and counted.
//
// Times follow rank 0's clock. A rank on another machine measures its offset from that
// clock at the start, and again at each clock-sync.
//
// # Trace format
//
// A trace is a UTF-8 JSON array of Chrome trace events, one on each line. This is format 1.
// Users keep traces, so fields and events may be added, but every later release must read
// them. The reader also accepts UTF-16 with a byte order mark.
//
// The fields ts and dur and the times in args are microseconds, and ts counts from the start
// of the job. Ranks have their numbers from init, and a list of ranks is text such as "0-3,6".
//
// The first event has "name":"goccl" and "ph":"M". Its args are format, version (goccl's),
// job (the id), name (the program's), rank, size, host, process (the process id) and began
// (in RFC 3339). The other M events, pid (the rank plus 1) and tid are for Perfetto.
// The remaining events are:
//
//	cat           ph  name                   args
//	collective    X   such as all-reduce     see below
//	transfer      X   such as send-recv      see below
//	communicator  i   its label, or empty    comm (its id), ranks
//	recovery      X   the phase              comm, lost, cause
//	recovery      i   normal or abandoned    comm, lost, cause
//	mark          i   the text
//	warning       i   the text
//	clock         i   clock                  offset (already applied to ts), error
//	dropped       i   dropped                events (how many)
//
// Sends and receives that run together are one event, and so are fused collectives.
// A call's args are:
//
//	comm       the communicator's id
//	seq        a collective's number on the communicator
//	peer       the other rank of a send or receive, if it is known
//	bytes      the size of the larger buffer
//	type, op, algorithm, protocol
//	           present where they apply
//	wait       the time spent waiting for other ranks
//	awaited    the rank that sends and receives waited for last, if they waited
//	background the time before the program began to wait for started sends and receives,
//	           or before its last other call beside them; absent if 0
//	moving     the rest of the call's time
//	between    the part of wait and moving that is due to other hosts: the waits for their
//	           ranks, and a share of moving in proportion to the bytes on the network
//	shm, tcp, net
//	           the bytes sent and received by shared memory, by TCP within the host, and
//	           between hosts; absent if 0
//	calls      how many calls were merged, if several; seq is then the first one's, and
//	           the times and the bytes by path are sums
//	state      failed, unfinished at the last write, or cancelled for a receive that its
//	           context or Close has ended; absent if the call succeeded
package observe
