package monitor

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/runtime/status"
)

func running(c *status.Call) bool { return c != nil && c.State == status.Running }

// commOf returns nil if there is no report, or it lacks the communicator.
func commOf(report *status.Report, id string) *status.Comm {
	if report != nil {
		if i := slices.IndexFunc(report.Comms, func(c status.Comm) bool { return c.ID == id }); i >= 0 {
			return &report.Comms[i]
		}
	}
	return nil
}

// lastCall returns a communicator's last collective, or else its last send or receive, or else nil.
func lastCall(comm *status.Comm) (last *status.Call) {
	for i := range comm.Calls {
		if call := &comm.Calls[i]; last == nil || call.Number > 0 || last.Number == 0 {
			last = call
		}
	}
	return last
}

// advanced reports whether the rank has entered a collective on a communicator since the last look.
func (r *Rank) advanced(comm *status.Comm) bool {
	before := commOf(r.earlier, comm.ID)
	return before != nil && before.Entered != comm.Entered
}

// overtaken reports whether the rank has entered collectives while a send or receive of the same
// communicator waited. That one was then started ahead of time, and does not hold the rank up.
func (r *Rank) overtaken(comm *status.Comm, call *status.Call) bool {
	return running(call) && call.Number == 0 && call.Waited > 0 && r.advanced(comm) && call.Waited > r.Report.Uptime-r.earlier.Uptime
}

// chooseCall sets Call and Comm. shown is the Comm of the last look. The recorder keeps no order across communicators.
func (r *Rank) chooseCall(shown string) {
	var newest, used, active *status.Comm
	for k := range r.Report.Comms {
		comm := &r.Report.Comms[k]
		for i := range comm.Calls {
			if call := &comm.Calls[i]; running(call) && !r.overtaken(comm, call) && (r.Call == nil || call.Waited > r.Call.Waited) {
				r.Call, r.Comm = call, comm.ID
			}
		}
		if len(comm.Calls) == 0 {
			continue
		}
		if newest == nil || comm.Made > newest.Made {
			newest = comm
		}
		if comm.ID == shown && comm.Failure == "" {
			used = comm
		}
		if r.advanced(comm) || r.earlier != nil && comm.Made > r.earlier.Uptime {
			active = comm
		}
	}
	if comm := cmp.Or(active, used, newest); r.Call == nil && comm != nil {
		r.Call, r.Comm = lastCall(comm), comm.ID
	}
}

// awaitedOn shows where a late rank is on the communicator that waits for it, unless it is in a call.
func (r *Rank) awaitedOn(id string) {
	if comm := commOf(r.Report, id); comm != nil && !running(r.Call) && len(comm.Calls) > 0 {
		r.Call, r.Comm = lastCall(comm), id
	}
}
