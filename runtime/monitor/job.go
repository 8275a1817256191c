package monitor

import (
	"cmp"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// mostRanks bounds what a report can make a monitor allocate.
const mostRanks = 1 << 20

var stallTime = time.Duration(tuning.StallTime.Value())

// Job is the ranks of one init. In JSON, times are nanoseconds. Fields may be added.
type Job struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Ranks []Rank `json:"ranks"` // by number; all of them, unless none has ever answered
	// Findings say what is wrong, the likeliest cause first.
	Findings []Finding `json:"findings"`
	// Recoveries is the longest history that any rank tells, oldest first.
	Recoveries []status.Recovery `json:"recoveries,omitempty"`
}

// State is what a rank is doing.
type State string

// The states of a rank. More may be added.
const (
	Joining    State = "joining"    // in init
	Computing  State = "computing"  // in no call
	Calling    State = "calling"    // in a call
	Waiting    State = "waiting"    // in a call that has waited for the threshold stall-time
	Recovering State = "recovering" // in a recovery or a Shrink
	Failed     State = "failed"     // it has failed communicators, and no newer one
	Silent     State = "silent"     // it does not answer
	Gone       State = "gone"       // it has exited or closed
	Unseen     State = "unseen"     // it has not begun init on this host
)

// Rank is one of a job's.
type Rank struct {
	Rank  int    `json:"rank"`
	State State  `json:"state"`
	Host  string `json:"host,omitempty"` // with PID, remembered from an earlier look if it does not answer
	PID   int    `json:"pid,omitempty"`
	// Problem says why it is silent or gone.
	Problem string `json:"problem,omitempty"`
	// Call is the one in progress that has waited longest. Otherwise it is the last on the communicator on which the rank
	// is awaited, or else on the one that it was last seen to use, or else on its newest. Comm is that communicator's ID.
	Call  *status.Call `json:"call,omitempty"`
	Comm  string       `json:"comm,omitempty"`
	Phase string       `json:"phase,omitempty"` // of a recovery
	// Behind is how many collectives it has yet to enter to reach ranks that wait for it.
	Behind int `json:"behind"`
	// HeartbeatAge is the time since any rank last heard it, or -1 if none that answered watches it.
	HeartbeatAge time.Duration `json:"heartbeat_age_ns"`
	// Throughput is the bytes of its calls per second since this Monitor's last look, or -1 if it was not seen then.
	Throughput float64 `json:"bytes_per_s"`
	// Report is its own answer, if it gave one. It is shared, and must not be changed.
	Report *status.Report `json:"report,omitempty"`

	answered time.Time
	earlier  *status.Report // of the last look
}

// describe reports false for a job whose ranks have all gone.
func describe(id string, all *answers, last Job) (job Job, running bool) {
	job = Job{ID: id, Name: last.Name}
	size, joining := len(last.Ranks), false
	for rank, a := range all.byRank {
		size, running = max(size, rank+1), running || !a.Gone
		if r := a.Report; r != nil {
			size, joining = max(size, r.Size), joining || r.Joining
		}
	}
	job.Ranks = make([]Rank, min(size, mostRanks))
	for number := range job.Ranks {
		var before Rank
		if number < len(last.Ranks) {
			before = last.Ranks[number]
		}
		a, asked := all.byRank[number]
		r := &job.Ranks[number]
		*r = Rank{Rank: number, State: Silent, Host: before.Host, PID: before.PID, Problem: a.Problem, HeartbeatAge: -1, Throughput: -1}
		switch {
		case a.Report != nil:
			r.read(a, before)
			if job.Name = cmp.Or(job.Name, a.Report.Name); len(a.Report.Recoveries) > len(job.Recoveries) {
				job.Recoveries = a.Report.Recoveries
			}
		case a.Gone:
			r.State, r.Problem = Gone, "it has exited or closed"
		case !asked && joining:
			r.State = Unseen
		case !asked:
			r.Problem = "no rank could ask it"
		}
	}
	for report := range job.reports {
		for rank, age := range report.Heard {
			if r := job.rank(rank); r != nil && (r.HeartbeatAge < 0 || age < r.HeartbeatAge) {
				r.HeartbeatAge = max(age, 0)
			}
		}
	}
	job.diagnose()
	return job, running
}

// rank returns nil for a number that is not the job's.
func (j *Job) rank(number int) *Rank {
	if number < 0 || number >= len(j.Ranks) {
		return nil
	}
	return &j.Ranks[number]
}

func (j *Job) reports(yield func(*status.Report) bool) {
	for i := range j.Ranks {
		if report := j.Ranks[i].Report; report != nil && !yield(report) {
			return
		}
	}
}

// read fills in all that a rank says of itself.
func (r *Rank) read(a answer, last Rank) {
	report, before := a.Report, last.Report
	r.Report, r.earlier, r.answered, r.Host, r.PID, r.State = report, before, a.came, report.Host, report.PID, Computing
	if before != nil && before.Uptime < report.Uptime && bytesOf(before) <= bytesOf(report) {
		r.Throughput = float64(bytesOf(report)-bytesOf(before)) / (report.Uptime - before.Uptime).Seconds()
	}
	for _, comm := range report.Comms {
		r.Phase = cmp.Or(r.Phase, comm.Phase)
	}
	r.chooseCall(last.Comm)
	switch {
	case report.Joining:
		r.State = Joining
	case r.Phase != "":
		r.State = Recovering
	case running(r.Call) && r.Call.Waited >= stallTime:
		r.State = Waiting
	case running(r.Call):
		r.State = Calling
	case len(standingFailures(report)) > 0:
		r.State = Failed
	}
}

// standingFailures returns the communicators that have failed since the rank last made one that works.
func standingFailures(report *status.Report) (failed []status.Comm) {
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
