package monitor

import (
	"cmp"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// maxRanks bounds the memory that a malformed report can make a monitor allocate.
const maxRanks = 1 << 20

var stallTime = time.Duration(tuning.StallTime.Value())

// Job is the state of the ranks that met in one ccl.Init or Comm.Grow. In JSON, durations are nanoseconds.
// Later releases may add fields.
type Job struct {
	ID    string `json:"id"`    // chosen by goccl at init; it is not GOCCL_JOB_ID
	Name  string `json:"name"`  // the program's name
	Ranks []Rank `json:"ranks"` // indexed by rank; incomplete only if no rank has ever answered
	// Findings say what is wrong, the likeliest cause first.
	Findings []Finding `json:"findings"`
	// Recoveries lists the phases of recent recoveries, oldest first, from the rank that remembers the most.
	Recoveries []status.Recovery `json:"recoveries,omitempty"`
}

// State is what a rank is doing.
type State string

// These are the states of a rank. Later releases may add more.
const (
	Joining    State = "joining"    // in init
	Computing  State = "computing"  // in no call
	Calling    State = "calling"    // in a call
	Waiting    State = "waiting"    // held up in a call by other ranks, now or for most of the time
	Recovering State = "recovering" // in a recovery or a Shrink
	Failed     State = "failed"     // a communicator has failed, and the rank has made no working one since
	Silent     State = "silent"     // it does not answer: it is stopped, starved or cut off
	Gone       State = "gone"       // it has exited, or closed its last communicator
	Unseen     State = "unseen"     // others wait in init, and it has not begun init or is on another host
)

// Rank is the state of one rank of a job.
type Rank struct {
	Rank  int    `json:"rank"`
	State State  `json:"state"`
	Host  string `json:"host,omitempty"` // Host and PID come from an earlier Look if the rank does not answer
	PID   int    `json:"pid,omitempty"`
	// Problem says why the rank is silent or gone.
	Problem string `json:"problem,omitempty"`
	// Call is the rank's call in progress, or of several the one that has waited longest. For a rank in no call,
	// it is the last call on the communicator where others wait for the rank, or else on the one that it seems to
	// have used last. Comm is the ID of the call's communicator.
	Call  *status.Call `json:"call,omitempty"`
	Comm  string       `json:"comm,omitempty"`
	Phase string       `json:"phase,omitempty"` // the phase of the recovery in progress, if any
	// Behind is how many collectives the rank has yet to enter to reach the ranks that wait for it.
	Behind int `json:"behind"`
	// HeartbeatAge is the time since any rank last received this rank's heartbeat.
	// It is -1 if none of the ranks that answered exchanges heartbeats with this one.
	HeartbeatAge time.Duration `json:"heartbeat_age_ns"`
	// Throughput is the bytes per second in the rank's calls since this Monitor's previous Look.
	// It is -1 if the rank did not answer then.
	Throughput float64 `json:"bytes_per_s"`
	// WaitShare is the share of the time since an earlier Look, at least 100 ms ago, in which the rank's calls
	// waited for other ranks. It is -1 if there was no such Look. WaitsFor is the rank that they waited for most, or -1.
	WaitShare float64 `json:"wait_share"`
	WaitsFor  int     `json:"waits_for"`
	// Report is the rank's own answer, if it gave one. It is shared, and must not be changed.
	Report *status.Report `json:"report,omitempty"`

	answered time.Time
	previous *status.Report // the Report at the previous Look
	window   *waitWindow    // nil until the rank has answered
}

// buildJob combines the responses of one job's ranks with the job's state at the previous Look.
// alive is false if all the ranks have gone.
func buildJob(id string, all *responses, previous Job) (job Job, alive bool) {
	size, joining := len(previous.Ranks), false
	for rank, resp := range all.byRank {
		size = max(size, rank+1)
		alive = alive || !resp.Gone
		if resp.Report != nil {
			size = max(size, resp.Report.Size)
			joining = joining || resp.Report.Joining
		}
	}
	job = Job{ID: id, Name: previous.Name, Ranks: make([]Rank, min(size, maxRanks))}
	for number := range job.Ranks {
		var before Rank
		if number < len(previous.Ranks) {
			before = previous.Ranks[number]
		}
		resp, asked := all.byRank[number]
		r := &job.Ranks[number]
		*r = Rank{Rank: number, State: Silent, Host: before.Host, PID: before.PID, Problem: resp.Problem, HeartbeatAge: -1, Throughput: -1, WaitShare: -1, WaitsFor: -1}
		switch {
		case resp.Report != nil:
			r.read(resp, before)
			job.Name = cmp.Or(job.Name, resp.Report.Name)
			if len(resp.Report.Recoveries) > len(job.Recoveries) {
				job.Recoveries = resp.Report.Recoveries
			}
		case resp.Gone:
			r.State, r.Problem = Gone, "it has exited or closed"
		case !asked && joining:
			r.State = Unseen
		case !asked:
			r.Problem = "no rank could ask it"
		}
	}
	job.setHeartbeatAges()
	job.diagnose()
	return job, alive
}

func (j *Job) setHeartbeatAges() {
	for report := range j.reports {
		for rank, age := range report.Heard {
			if r := j.rank(rank); r != nil && (r.HeartbeatAge < 0 || age < r.HeartbeatAge) {
				r.HeartbeatAge = max(age, 0)
			}
		}
	}
}

// rank returns the rank with the given number, or nil if the job has none.
func (j *Job) rank(number int) *Rank {
	if number < 0 || number >= len(j.Ranks) {
		return nil
	}
	return &j.Ranks[number]
}

// reports iterates over the reports of the ranks that answered.
func (j *Job) reports(yield func(*status.Report) bool) {
	for i := range j.Ranks {
		if report := j.Ranks[i].Report; report != nil && !yield(report) {
			return
		}
	}
}

// read fills in r from the rank's own report. last is the rank's state at the previous Look.
func (r *Rank) read(resp response, last Rank) {
	report, before := resp.Report, last.Report
	r.Report, r.previous = report, before
	r.Host, r.PID = report.Host, report.PID
	r.answered = resp.received
	if before != nil && before.Uptime < report.Uptime && bytesOf(before) <= bytesOf(report) {
		r.Throughput = float64(bytesOf(report)-bytesOf(before)) / (report.Uptime - before.Uptime).Seconds()
	}
	for _, comm := range report.Comms {
		r.Phase = cmp.Or(r.Phase, comm.Phase)
	}
	r.chooseCall(last.Comm)
	r.readWaits(last.window)
	switch {
	case report.Joining:
		r.State = Joining
	case r.Phase != "":
		r.State = Recovering
	case !isRunning(r.Call) && len(currentFailures(report)) > 0:
		r.State = Failed
	// A report lists a running send or receive only if it is blocked.
	case r.WaitShare >= waitingShare, isRunning(r.Call) && (r.Call.Waited >= stallTime || !isCollective(r.Call)):
		r.State = Waiting
	case isRunning(r.Call):
		r.State = Calling
	default:
		r.State = Computing
	}
}

// currentFailures returns the communicators that have failed since the rank last made one that works.
func currentFailures(report *status.Report) (failed []status.Comm) {
	var newest time.Duration
	for _, comm := range report.Comms {
		if comm.Failure == "" {
			newest = max(newest, comm.Made)
		}
	}
	for _, comm := range report.Comms {
		if comm.Failure != "" && comm.Made >= newest {
			failed = append(failed, comm)
		}
	}
	return failed
}

func bytesOf(report *status.Report) (total uint64) {
	for _, c := range report.Counters {
		total += c.Bytes
	}
	return total
}
