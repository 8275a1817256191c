package checkpoint

import "fmt"

// An owner is the rank that a directory's data belongs to. The zero owner is
// unknown: the data is of format version 1, or was saved before any Rollback.
type owner struct {
	// rank and size are those of the communicator of the Rollback.
	rank, size int
	// jobRank and jobSize are those of its init or Grow, which Shrink and Split do not change.
	jobRank, jobSize int
}

func (o owner) known() bool { return o != owner{} }

func (o owner) valid() bool {
	return 0 <= o.rank && o.rank < o.size && 0 <= o.jobRank && o.jobRank < o.jobSize
}

// mayRestore reports whether the rank o may restore data that belongs to saved.
// A rank's number is comparable only among the same number of ranks. So either
// the communicator or the job must have kept its size, and in each that has, the
// rank must have kept its number.
func (o owner) mayRestore(saved owner) bool {
	sameSize := o.size == saved.size
	sameJobSize := o.jobSize == saved.jobSize
	switch {
	case !saved.known():
		return true
	case sameSize && o.rank != saved.rank:
		return false
	case sameJobSize && o.jobRank != saved.jobRank:
		return false
	}
	return sameSize || sameJobSize
}

func (o owner) String() string {
	text := fmt.Sprintf("rank %d of %d", o.rank, o.size)
	if o.rank != o.jobRank || o.size != o.jobSize {
		text += fmt.Sprintf(" (job rank %d of %d)", o.jobRank, o.jobSize)
	}
	return text
}
