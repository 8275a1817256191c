package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// merge puts loaded jobs on one clock, with a lane for each process.
func merge(jobs []*Job) *Run {
	r := &Run{Jobs: jobs, From: math.Inf(1), To: math.Inf(-1)}
	for _, job := range jobs {
		r.add(job)
	}
	slices.SortStableFunc(r.Lanes, func(a, b *Lane) int { return a.Rank - b.Rank })
	for i, lane := range r.Lanes {
		lane.Label = fmt.Sprint("rank ", lane.Rank)
		if i > 0 && r.Lanes[i-1].Rank == lane.Rank {
			lane.Label += fmt.Sprintf(" (pid %d)", lane.Process)
		}
		if lane.First > lane.Last {
			lane.First, lane.Last = 0, 0
		} else {
			r.From = min(r.From, lane.First)
			r.To = max(r.To, lane.Last)
		}
		slices.SortStableFunc(lane.Calls, func(a, b Call) int { return cmp.Compare(a.Start, b.Start) })
		slices.SortStableFunc(lane.Phases, func(a, b Phase) int { return cmp.Compare(a.Start, b.Start) })
		slices.SortStableFunc(lane.Instants, func(a, b Instant) int { return cmp.Compare(a.At, b.At) })
	}
	if r.From > r.To {
		r.From, r.To = 0, 0
	}
	return r
}

// numbering has the lane of each of a job's ranks that has a trace.
type numbering map[int]*Lane

func (n numbering) rank(inJob int) int {
	if lane := n[inJob]; lane != nil {
		return lane.Rank
	}
	return inJob
}

func (r *Run) add(job *Job) {
	lanes := r.lanesOf(job)
	comms := commsOf(job, lanes)
	shift := float64(job.Began.Sub(r.Began())) / float64(time.Microsecond)
	for _, f := range job.files {
		lanes[*f.Rank].addFile(f, shift, lanes, comms)
		for _, damage := range f.damage {
			r.Notes = append(r.Notes, f.path+": "+damage)
		}
		if f.lane.First > f.lane.Last && f.damage == nil {
			r.Notes = append(r.Notes, f.path+": it has no events yet, or its rank was killed before it wrote any")
		}
		f.contents = contents{}
	}
	var missing []int
	for rank := range job.Size {
		if lanes[rank] == nil {
			missing = append(missing, rank)
		}
	}
	if len(missing) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("job %s has no trace of %s; if its hosts share no folder, copy their files into one", job.ID, NameRanks(missing)))
	}
}

// lanesOf finds or creates the lane of each of a job's ranks. A process keeps its lane from an earlier job.
// Ranks that share a process are told apart by their numbers.
func (r *Run) lanesOf(job *Job) numbering {
	earlier, sharing := map[process][]*Lane{}, map[process]int{}
	for _, lane := range r.Lanes {
		p := process{lane.Host, lane.Process}
		earlier[p] = append(earlier[p], lane)
	}
	for _, f := range job.files {
		sharing[f.process()]++
	}
	lanes := numbering{}
	for _, f := range job.files {
		known := earlier[f.process()]
		alone := len(known) == 1 && sharing[f.process()] == 1
		if i := slices.IndexFunc(known, func(l *Lane) bool { return alone || l.Rank == *f.Rank }); i >= 0 {
			lanes[*f.Rank] = known[i]
			continue
		}
		lanes[*f.Rank] = &Lane{Rank: *f.Rank, Host: f.Host, Process: f.Process, First: math.Inf(1), Last: math.Inf(-1)}
		r.Lanes = append(r.Lanes, lanes[*f.Rank])
	}
	return lanes
}

// commsOf maps each file's own communicators to ones that the whole job shares. If the ranks named a
// communicator differently, the lowest rank's name is used.
func commsOf(job *Job, lanes numbering) map[*Comm]*Comm {
	byID, shared := map[string]*Comm{}, map[*Comm]*Comm{}
	for _, f := range job.files {
		for id, own := range f.comms {
			comm := cmp.Or(byID[id], &Comm{})
			byID[id], shared[own] = comm, comm
			comm.Name = cmp.Or(comm.Name, own.Name)
			if comm.Size > 0 {
				continue
			}
			for _, rank := range parseRanks(f.members[id]) {
				comm.Size++
				if lanes[rank] != nil {
					comm.Lanes = append(comm.Lanes, lanes[rank])
				}
			}
		}
	}
	for id, comm := range byID {
		comm.Name = cmp.Or(comm.Name, id)
	}
	return shared
}

func (l *Lane) addFile(f *file, shift float64, lanes numbering, comms map[*Comm]*Comm) {
	l.First = min(l.First, f.lane.First+shift)
	l.Last = max(l.Last, f.lane.Last+shift)
	l.ClockError = max(l.ClockError, f.lane.ClockError)
	l.Dropped += f.lane.Dropped
	for _, kind := range f.kinds {
		kind.Comm, kind.Peer = comms[kind.Comm], lanes.rank(kind.Peer)
		kind.Awaited = lanes.rank(kind.Awaited)
	}
	l.Calls = slices.Grow(l.Calls, len(f.lane.Calls))
	for _, call := range f.lane.Calls {
		call.Start += shift
		l.Calls = append(l.Calls, call)
	}
	for _, phase := range f.lane.Phases {
		phase.Start, phase.Comm = phase.Start+shift, comms[phase.Comm]
		for i, rank := range phase.Lost {
			phase.Lost[i] = lanes.rank(rank)
		}
		slices.Sort(phase.Lost)
		l.Phases = append(l.Phases, phase)
	}
	for _, instant := range f.lane.Instants {
		instant.At += shift
		l.Instants = append(l.Instants, instant)
	}
}
