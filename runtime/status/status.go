// Package status is what a rank tells of itself: to its program through ccl, and to
// package monitor. Ranks are numbered as their init numbered them. In JSON, times are
// nanoseconds. Fields may be added.
package status

import (
	"fmt"
	"time"
)

// Report is a rank's state in one init. Its parts are read while the rank runs, so they may be a call apart.
type Report struct {
	Job  string `json:"job"`  // the same for all ranks of the init
	Name string `json:"name"` // the program's
	Rank int    `json:"rank"`
	Size int    `json:"size"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Joining is set while the rank waits in init. Job is then a provisional one, for this host's ranks.
	Joining bool          `json:"joining,omitempty"`
	Uptime  time.Duration `json:"uptime_ns"`

	// Comms has at most 1024 communicators, first those that are in a call or have failed.
	// Beyond the first 64, each has only its last collective and its calls in progress.
	Comms []Comm `json:"comms,omitempty"`
	// Counters are the sums over all communicators, closed ones too.
	Counters []Counter `json:"counters,omitempty"`
	// Heard is the time since each rank that this one watches last answered a heartbeat.
	Heard map[int]time.Duration `json:"heard_ns,omitempty"`
	// Lost says why this rank has given up on others.
	Lost  map[int]string `json:"lost,omitempty"`
	Links []Link         `json:"links,omitempty"`
	// Recoveries and Warnings hold the latest, oldest first.
	Recoveries []Recovery `json:"recoveries,omitempty"`
	Warnings   []Warning  `json:"warnings,omitempty"`
}

// Comm is one communicator of a rank.
type Comm struct {
	ID    string `json:"id"` // the same on all its ranks
	Name  string `json:"name,omitempty"`
	Ranks string `json:"ranks"` // such as "0-3,6"
	// Made is the rank's Uptime when it made the communicator.
	Made time.Duration `json:"made_ns"`
	// Entered is the Number of the last collective that the rank has begun.
	Entered uint32 `json:"entered"`
	// Calls are the last collectives, and then the last sends and receives. Each part is oldest first.
	Calls   []Call `json:"calls,omitempty"`
	Phase   string `json:"phase,omitempty"` // of a recovery in progress
	Failure string `json:"failure,omitempty"`
	Blamed  []int  `json:"blamed,omitempty"` // for the failure
}

// CallState is how far a call has come.
type CallState string

// The states of a call.
const (
	Running CallState = "running"
	Done    CallState = "done"
	Failed  CallState = "failed"
)

// Call is one entry of the flight recorder.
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
	// Peer is that of a send or receive, or the rank that a running collective last waited for. It is -1 for none or any.
	Peer int `json:"peer"`
	// Waited is how long a running call has waited for other ranks.
	Waited time.Duration `json:"waited_ns,omitempty"`
}

// String returns, for example, "all-reduce #7" or "send with rank 2".
func (c Call) String() string {
	if c.Number > 0 {
		return fmt.Sprintf("%s #%d", c.Collective, c.Number)
	} else if c.Peer >= 0 {
		return fmt.Sprintf("%s with rank %d", c.Collective, c.Peer)
	}
	return c.Collective
}

// Counter sums the ended calls of one collective. All-reduces that were fused are one call.
//
// Waits of more than a few µs are always timed, and so are large calls. The rest of a small call's
// time is taken from a recent one of about its size.
type Counter struct {
	Collective string        `json:"collective"`
	Calls      uint64        `json:"calls"`
	Failed     uint64        `json:"failed,omitempty"` // of those
	Bytes      uint64        `json:"bytes"`
	Time       time.Duration `json:"time_ns"`
	Waited     time.Duration `json:"waited_ns"` // of that time, for other ranks
	// Latency has the buckets that are not empty, shortest first.
	Latency []Bucket `json:"latency,omitempty"`
}

// Bucket counts the calls that took less than Below, and at least half of it. Below
// is a power of two of nanoseconds. The first and the last also take all that are beyond them.
type Bucket struct {
	Below time.Duration `json:"below_ns"`
	Calls uint64        `json:"calls"`
}

// The Below of the first and the last Bucket.
const (
	FirstBucket time.Duration = 1 << 7
	LastBucket  time.Duration = 1 << 38
)

// Link is the TCP connections that carry a rank's data to a peer, as the kernel saw them at the last heartbeat.
type Link struct {
	Peer        int    `json:"peer"`
	Sent        uint64 `json:"sent_bytes"`
	Received    uint64 `json:"received_bytes"`
	Retransmits uint64 `json:"retransmits"`
	// Rate is the bytes per second that it last carried while it had much to send, and Usual its history. Both are 0 until known.
	Rate      float64       `json:"bytes_per_s"`
	Usual     float64       `json:"usual_bytes_per_s"`
	RoundTrip time.Duration `json:"round_trip_ns"`
	// Trouble is the warning that stands against the link, if any.
	Trouble string `json:"trouble,omitempty"`
}

// Recovery is a communicator's entry into a phase of a recovery or a Shrink.
type Recovery struct {
	Time    time.Time     `json:"time"`
	Comm    string        `json:"comm"`
	Phase   string        `json:"phase"`
	Lost    []int         `json:"lost,omitempty"`
	Elapsed time.Duration `json:"elapsed_ns"` // since its detection
	Cause   string        `json:"cause,omitempty"`
}

// Warning is one that the rank has logged, or would have.
type Warning struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}
