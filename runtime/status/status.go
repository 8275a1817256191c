// Package status defines the [Report] in which a rank describes itself: its last calls, its counters, its links
// and its failures. A program gets its own rank's report from Comm.Report in package ccl, and only the counters
// from Comm.Counters. Package monitor collects the reports of all ranks of a job.
//
// Ranks have the numbers that they got at init, whatever their numbers in a sub-communicator.
// In JSON, durations are nanoseconds. Later releases may add fields.
package status

import (
	"fmt"
	"time"
)

// Report is a rank's state in one job. It is taken while the rank runs, so one field may include a call that
// another does not include yet.
type Report struct {
	Job  string `json:"job"`  // the job's ID, which is the same on all its ranks
	Name string `json:"name"` // the program's name
	Rank int    `json:"rank"`
	Size int    `json:"size"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Joining is set while the rank waits in init. Job is then a provisional ID, which only this host's ranks share.
	Joining bool          `json:"joining,omitempty"`
	Uptime  time.Duration `json:"uptime_ns"`

	// Comms lists at most 1024 communicators, starting with those that are in a call or have failed.
	// After the first 64, each lists only its last collective and its calls in progress.
	Comms []Comm `json:"comms,omitempty"`
	// Counters are the sums over all communicators, including closed ones.
	Counters []Counter `json:"counters,omitempty"`
	// Awaited gives, for each rank, how long this rank's calls have waited for it in all, including those in progress.
	// Receives from any rank count under -1. A send or receive counts only while it holds the program up.
	Awaited map[int]time.Duration `json:"awaited_ns,omitempty"`
	// Heard gives, for each peer that this rank sends heartbeats to, the time since that peer last answered one.
	Heard map[int]time.Duration `json:"heard_ns,omitempty"`
	// Lost gives, for each peer that this rank counts as failed, the reason.
	Lost map[int]string `json:"lost,omitempty"`
	// Links describes the TCP connections to each peer.
	Links []Link `json:"links,omitempty"`
	// Recoveries and Warnings hold the most recent entries, oldest first.
	Recoveries []Recovery `json:"recoveries,omitempty"`
	Warnings   []Warning  `json:"warnings,omitempty"`
}

// Comm is one communicator of a rank.
type Comm struct {
	ID    string `json:"id"`             // the same on all its ranks
	Name  string `json:"name,omitempty"` // the label given to SetName
	Ranks string `json:"ranks"`          // such as "0-3,6"
	// Made is the rank's Uptime when it made the communicator.
	Made time.Duration `json:"made_ns"`
	// Entered is the Number of the last collective that the rank has begun.
	Entered uint32 `json:"entered"`
	// Calls lists the last collectives, oldest first, and then the last sends and receives, oldest first.
	Calls   []Call `json:"calls,omitempty"`
	Phase   string `json:"phase,omitempty"`   // the phase of the recovery in progress, if any
	Failure string `json:"failure,omitempty"` // the error that its calls return, if it has failed
	Blamed  []int  `json:"blamed,omitempty"`  // the ranks at fault for Failure
	// Unreceived has a few of the messages that have come and that no receive has taken, and UnreceivedCount is the
	// number of all. They are given only while a receive has waited for a while, or BufferFull is set.
	Unreceived      []Message `json:"unreceived,omitempty"`
	UnreceivedCount int       `json:"unreceived_count,omitempty"`
	// BufferFull says that the rank has stopped taking in messages, because of GOCCL_UNEXPECTED_MAX.
	BufferFull bool `json:"buffer_full,omitempty"`
}

// Message is a message that has not been received.
type Message struct {
	From  int    `json:"from"`
	Tag   int    `json:"tag"`
	Type  string `json:"type"`
	Bytes int64  `json:"bytes"`
}

// CallState says whether a call is still running, and how it ended.
type CallState string

// These are the states of a call.
const (
	Running CallState = "running"
	Done    CallState = "done"
	Failed  CallState = "failed"
)

// Call is a recent or running call. Each communicator keeps its last 15 in a flight recorder, which is always on.
type Call struct {
	Collective string `json:"collective"`
	// Number counts a communicator's collectives from 1, and wraps. A send or receive has none.
	Number    uint32    `json:"number,omitempty"`
	State     CallState `json:"state"`
	Bytes     int64     `json:"bytes"` // of the larger buffer
	Type      string    `json:"type,omitempty"`
	Op        string    `json:"op,omitempty"`
	Algorithm string    `json:"algorithm,omitempty"`
	Protocol  string    `json:"protocol,omitempty"`
	// Peer is the other rank of a send or receive, or the rank that a running collective last waited for.
	// It is -1 if there is none, or if a receive accepts any rank.
	Peer int `json:"peer"`
	// Tag is the tag of a send or receive. It is -1 if a receive accepts any tag.
	Tag int `json:"tag,omitempty"`
	// Waited is how long a running call has waited for other ranks.
	Waited time.Duration `json:"waited_ns,omitempty"`
	// Background marks a running send or receive that was started, and that the program is not waiting for.
	Background bool `json:"background,omitempty"`
}

// String returns, for example, "all-reduce #7", "send with rank 2" or "recv with rank 0 and tag 5".
func (c Call) String() string {
	switch {
	case c.Number > 0:
		return fmt.Sprintf("%s #%d", c.Collective, c.Number)
	case c.Peer >= 0 && c.Tag > 0:
		return fmt.Sprintf("%s with rank %d and tag %d", c.Collective, c.Peer, c.Tag)
	case c.Peer >= 0:
		return fmt.Sprintf("%s with rank %d", c.Collective, c.Peer)
	case c.Tag > 0:
		return fmt.Sprintf("%s with tag %d", c.Collective, c.Tag)
	}
	return c.Collective
}

// Counter sums the ended calls of one collective. All-reduces that were fused count as one call.
//
// Calls and Bytes are exact, but Time and Latency are estimates for small calls, because reading the clock would
// slow those down. One small call in 128 is timed, and the others count with its time plus their own waits of
// more than a few µs. Large calls are always timed, and so are all calls while a profile is written.
type Counter struct {
	Collective string        `json:"collective"`
	Calls      uint64        `json:"calls"`
	Failed     uint64        `json:"failed,omitempty"` // how many of the Calls failed
	Bytes      uint64        `json:"bytes"`
	Time       time.Duration `json:"time_ns"`
	Waited     time.Duration `json:"waited_ns"` // the part of Time spent waiting for other ranks
	// Latency has the buckets that are not empty, shortest first.
	Latency []Bucket `json:"latency,omitempty"`
}

// Bucket counts the calls that took less than Below, but at least half of Below. Below is a power of two of
// nanoseconds. The first bucket also counts all shorter calls, and the last bucket all longer ones.
type Bucket struct {
	Below time.Duration `json:"below_ns"`
	Calls uint64        `json:"calls"`
}

// FirstBucket and LastBucket are the smallest and the largest value of Bucket.Below.
const (
	FirstBucket time.Duration = 1 << 7
	LastBucket  time.Duration = 1 << 38
)

// Link describes the TCP connections that carry a rank's data to one peer, as the kernel reported them at the
// last heartbeat.
//
// A rank compares each link with the link's own past, and warns after several poor readings in a row.
// A reading is poor if the rate is below a quarter of the usual while there is data to send, if the round trip of
// a link that is not full is far above the usual (ten times or more), or if over 5% of the packets are
// retransmitted and that is four times the usual share. A full queue also delays acknowledgements, so the links
// into a congested host may be named along with those out of it.
type Link struct {
	Peer        int    `json:"peer"`
	Sent        uint64 `json:"sent_bytes"`
	Received    uint64 `json:"received_bytes"`
	Retransmits uint64 `json:"retransmits"`
	// Rate is the bytes per second that the link carried when it last had a backlog to send.
	// Usual is the typical Rate in the link's past. Both are 0 until they are known.
	Rate      float64       `json:"bytes_per_s"`
	Usual     float64       `json:"usual_bytes_per_s"`
	RoundTrip time.Duration `json:"round_trip_ns"`
	// Trouble is the link's active warning, if it has one.
	Trouble string `json:"trouble,omitempty"`
}

// Recovery records that a communicator entered a phase of a recovery or a Shrink.
type Recovery struct {
	Time    time.Time     `json:"time"`
	Comm    string        `json:"comm"`
	Phase   string        `json:"phase"`
	Lost    []int         `json:"lost,omitempty"`
	Elapsed time.Duration `json:"elapsed_ns"` // since the failure was detected
	Cause   string        `json:"cause,omitempty"`
}

// Warning is a warning that the rank gave. It is kept even if GOCCL_DEBUG hides it from the log.
type Warning struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}
