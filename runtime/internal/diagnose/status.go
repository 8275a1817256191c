// Package diagnose finds the rank at fault when a call fails or waits too long, and words the error.
//
// It does no I/O and reads no clock: what is known of each rank goes in, and the culprits and the text come out.
// Package membership gathers that knowledge. Ranks are a communicator's, unless they are called world ranks.
package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// Status says which collectives a rank has entered and completed. It is a status page, or a Snapshot of one.
type Status interface {
	// Call returns the signature of call number seq, if the rank has entered that call and still remembers it.
	Call(seq uint32) (plan.Signature, bool)
	// Done returns the number of the call that the rank completed last.
	Done() uint32
}

// Completed reports whether a rank has completed call number seq. A nil status shows no call.
func Completed(s Status, seq uint32) bool { return s != nil && plan.Reached(s.Done(), seq) }

// Entered reports whether a rank has begun call number seq. A nil status shows no call.
func Entered(s Status, seq uint32) bool {
	if s == nil {
		return false
	}
	_, ok := s.Call(seq)
	return ok || Completed(s, seq)
}

// Snapshot is a copy of the end of a status page, which a rank sends to remote peers. It is immutable.
type Snapshot struct {
	Finished uint32           `json:"done"`
	Calls    []plan.Signature `json:"calls,omitempty"` // with consecutive numbers
}

// NewSnapshot copies the last calls of a status, at most so many. The call in progress is among them.
func NewSnapshot(s Status, calls uint32) *Snapshot {
	snapshot := &Snapshot{Finished: s.Done()}
	end := snapshot.Finished + 2
	for seq := end - calls; seq != end; seq++ {
		if sig, ok := s.Call(seq); ok {
			snapshot.Calls = append(snapshot.Calls, sig)
		} else if len(snapshot.Calls) > 0 {
			break
		}
	}
	return snapshot
}

// Call implements Status.
func (s *Snapshot) Call(seq uint32) (plan.Signature, bool) {
	if len(s.Calls) > 0 {
		if i := seq - s.Calls[0].Seq(); i < uint32(len(s.Calls)) {
			return s.Calls[i], true
		}
	}
	return plan.Signature{}, false
}

// Done implements Status.
func (s *Snapshot) Done() uint32 { return s.Finished }

// Ranks is what one rank knows of the members of a communicator.
type Ranks struct {
	Self    int
	Members []int // ascending
	// Status returns the status of a member, or nil if none is known.
	Status func(rank int) Status
}

// Late returns the members that are not known to have entered call number seq.
func (r Ranks) Late(seq uint32) []int {
	return slices.DeleteFunc(slices.Clone(r.Members), func(rank int) bool { return Entered(r.Status(rank), seq) })
}

// Absences returns the other members that have not entered call number seq.
func (r Ranks) Absences(seq uint32) (a Absences) {
	for _, rank := range r.Late(seq) {
		if rank == r.Self {
			continue
		}
		a.Late = append(a.Late, rank)
		if s := r.Status(rank); s != nil && Entered(s, s.Done()+1) {
			a.InEarlierCall = append(a.InEarlierCall, rank)
		}
	}
	return a
}

// FurthestBehind returns those of the candidates that have completed the fewest calls, if that is fewer than this
// rank has. The other ranks that are behind may only be waiting for them.
func (r Ranks) FurthestBehind(isCandidate func(rank int) bool) (ranks []int) {
	own, most := r.Status(r.Self).Done(), uint32(1)
	for _, rank := range r.Late(own) {
		lag := own
		if s := r.Status(rank); s != nil {
			lag -= s.Done()
		}
		switch {
		case !isCandidate(rank), int32(lag) < 0:
		case lag > most:
			ranks, most = []int{rank}, lag
		case lag == most:
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// Positions says at which call the first few of the late ranks are. It is for the end of a message about call number seq.
func (r Ranks) Positions(late []int, seq uint32) string {
	const most = 3
	var text strings.Builder
	for _, rank := range late[:min(len(late), most)] {
		s := r.Status(rank)
		if s == nil || Entered(s, seq) {
			continue
		}
		if sig, found := s.Call(s.Done() + 1); found {
			fmt.Fprintf(&text, "; rank %d is still in %s", rank, sig.Name())
		} else if sig, found := s.Call(s.Done()); found {
			fmt.Fprintf(&text, "; the last call of rank %d was %s", rank, sig.Name())
		}
	}
	return text.String()
}
