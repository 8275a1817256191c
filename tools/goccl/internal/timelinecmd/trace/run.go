// Package trace reads the profiler's files, whose format package runtime/internal/observe describes.
// Times are microseconds since the run began.
package trace

import (
	"slices"
	"time"
)

// A Run is the jobs that one set of processes took part in. Ranks have the numbers of its first job.
type Run struct {
	Jobs     []*Job // sorted by when they began
	LeftOut  []*Job // the other jobs that were found, in the same order
	Lanes    []*Lane
	Notes    []string // what is missing or damaged
	From, To float64  // the part of the run that is shown
}

// A Job is one init.
type Job struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	Size  int       `json:"size"`
	Began time.Time `json:"began"`
	files []*file   // by rank
}

// A Lane is what one rank did. A rank's replacement has a lane of its own.
type Lane struct {
	Rank        int
	Label       string // unique in the run
	Host        string
	Process     int
	First, Last float64 // of its events
	ClockError  float64
	Dropped     int64
	Calls       []Call    // by start
	Phases      []Phase   // by start
	Instants    []Instant // by time
}

// A Comm is a communicator.
type Comm struct {
	Name  string
	Size  int     // 0 if unknown
	Lanes []*Lane // the members that have a trace
}

// Kind is what many calls have in common.
type Kind struct {
	Name, Type, Op, Algorithm, Protocol string

	State    string // empty if the call succeeded
	Comm     *Comm
	Peer     int // -1 if none
	Awaited  int // the rank that a transfer waited for last; -1 if that is not known
	Transfer bool
}

// A Call is a collective or a transfer, or Count of them merged.
type Call struct {
	*Kind
	Start, Dur            float64
	Seq, Count, Bytes     int64
	Wait, Moving, Between float64
	Shm, TCP, Net         int64
	// Background is how long a started transfer had run when the program began to wait for it.
	Background float64
}

// End is when the last of the calls returned.
func (c *Call) End() float64 { return c.Start + c.Dur }

// IsHarmless reports whether a call that has not succeeded is a receive that the program gave up, or has not waited for.
func (c *Call) IsHarmless() bool {
	return c.State == "cancelled" || c.State != "" && c.Background > 0 && c.Wait == 0
}

// Foreground is when the call began to take the program's time. For merged calls it is their start.
func (c *Call) Foreground() float64 { return c.Start + (c.Dur - c.extent()) }

// extent is the time from Foreground to End.
func (c *Call) extent() float64 {
	if c.Count > 1 {
		return c.Dur
	}
	return max(c.Dur-c.Background, 0)
}

// Inside is Dur without the time in the background, and without the gaps between merged calls.
func (c *Call) Inside() float64 {
	if c.Count > 1 {
		return min(c.Wait+c.Moving, c.Dur)
	}
	return c.extent()
}

// Density is the share of the time from Foreground to End that is Inside. That time must not be 0.
func (c *Call) Density() float64 { return c.Inside() / c.extent() }

// A Phase is a step of a recovery, or its end.
type Phase struct {
	Name       string
	Start, Dur float64
	Ends       bool
	Comm       *Comm
	Lost       []int
	Cause      string
}

// An Instant is a mark or a warning.
type Instant struct {
	At      float64
	Text    string
	Warning bool
}

// Began is when the first job began.
func (r *Run) Began() time.Time { return r.Jobs[0].Began }

// Time converts a time in the run to wall-clock time.
func (r *Run) Time(us float64) time.Time {
	return r.Began().Add(time.Duration(us * float64(time.Microsecond)))
}

// Since forgets the calls and instants before from. Phases stay, so that a recovery is seen whole.
func (r *Run) Since(from float64) {
	r.From = max(r.From, from)
	for _, lane := range r.Lanes {
		lane.First = min(max(lane.First, from), lane.Last)
		lane.Calls = slices.DeleteFunc(lane.Calls, func(c Call) bool { return c.End() < from })
		lane.Instants = slices.DeleteFunc(lane.Instants, func(i Instant) bool { return i.At < from })
	}
}
