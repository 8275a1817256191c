package monitor

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/runtime/status"
)

func isRunning(c *status.Call) bool { return c != nil && c.State == status.Running }

// isCollective tells a collective from a send or a receive, which has no number.
func isCollective(c *status.Call) bool { return c.Number > 0 }

// commOf returns the communicator with the given ID, or nil if report is nil or lacks it.
func commOf(report *status.Report, id string) *status.Comm {
	if report == nil {
		return nil
	}
	i := slices.IndexFunc(report.Comms, func(c status.Comm) bool { return c.ID == id })
	if i < 0 {
		return nil
	}
	return &report.Comms[i]
}

// lastCall returns a communicator's last collective, or else its last send or receive that has ended, or else nil.
func lastCall(comm *status.Comm) (last *status.Call) {
	for i := range comm.Calls {
		call := &comm.Calls[i]
		if isRunning(call) && !isCollective(call) {
			continue
		}
		if last == nil || isCollective(call) || !isCollective(last) {
			last = call
		}
	}
	return last
}

// advanced reports whether the rank has entered a collective on a communicator since the previous Look.
func (r *Rank) advanced(comm *status.Comm) bool {
	before := commOf(r.previous, comm.ID)
	return before != nil && before.Entered != comm.Entered
}

// inBackground reports whether call is a send or a receive that does not hold up the rank. Either the program is
// not waiting for it, or it was already waiting at the previous Look and the rank has ended other calls since.
func (r *Rank) inBackground(call *status.Call) bool {
	if !isRunning(call) || isCollective(call) || call.Background || r.previous == nil {
		return call.Background
	}
	sincePrevious := r.Report.Uptime - r.previous.Uptime
	return call.Waited > max(sincePrevious, 0) && callsOf(r.Report) != callsOf(r.previous)
}

func callsOf(report *status.Report) (total uint64) {
	for _, c := range report.Counters {
		total += c.Calls
	}
	return total
}

// chooseCall sets r.Call and r.Comm. previousComm is the Comm that the previous Look chose.
func (r *Rank) chooseCall(previousComm string) {
	for k := range r.Report.Comms {
		comm := &r.Report.Comms[k]
		for i := range comm.Calls {
			call := &comm.Calls[i]
			if isRunning(call) && !r.inBackground(call) && (r.Call == nil || call.Waited > r.Call.Waited) {
				r.Call, r.Comm = call, comm.ID
			}
		}
	}
	if r.Call != nil {
		return
	}
	if comm := r.lastUsedComm(previousComm); comm != nil {
		r.Call, r.Comm = lastCall(comm), comm.ID
	}
}

// lastUsedComm guesses on which communicator the rank made its last call, because the flight
// recorder keeps no order across communicators. It returns nil if the rank has made no call.
func (r *Rank) lastUsedComm(previousComm string) *status.Comm {
	var changed, unchanged, newest *status.Comm
	for k := range r.Report.Comms {
		comm := &r.Report.Comms[k]
		if len(comm.Calls) == 0 {
			continue
		}
		if r.advanced(comm) || r.previous != nil && comm.Made > r.previous.Uptime {
			changed = comm
		}
		if comm.ID == previousComm && comm.Failure == "" {
			unchanged = comm
		}
		if newest == nil || comm.Made > newest.Made {
			newest = comm
		}
	}
	return cmp.Or(changed, unchanged, newest)
}

// showLastCallOn makes a late rank show its last call on the communicator that waits for it,
// unless the rank is in a call.
func (r *Rank) showLastCallOn(id string) {
	comm := commOf(r.Report, id)
	if comm != nil && !isRunning(r.Call) && len(comm.Calls) > 0 {
		r.Call, r.Comm = lastCall(comm), id
	}
}
