package recovery

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

// A record is a line of the log that all ranks of a chaos job append to. It is a run of good calls or an error.
// Ranks have the numbers that the job gave them.
type record struct {
	Rank int

	// The steps From to To of the communicator with this name had the results of the Live ranks.
	// Each rank has checked those results, so two that agree on Live agree on the results.
	Name     int64 `json:",omitempty"`
	From, To int
	Live     []int `json:",omitempty"`

	Code    errcode.Code `json:",omitempty"`
	Blamed  []int        `json:",omitempty"`
	Message string       `json:",omitempty"`
	Members []int        `json:",omitempty"` // of the communicator that has failed
}

// contradicts reports whether two ranks have returned different results for one call.
func (r record) contradicts(other record) bool {
	return r.Name != 0 && r.Name == other.Name && r.From <= other.To && other.From <= r.To && !slices.Equal(r.Live, other.Live)
}

// journal writes one rank's records. A run is written when it begins, and again when it has ended.
type journal struct {
	log    *json.Encoder
	run    record
	blamed *ccl.Error // the last error that was recorded
}

func jobRanks(c *ccl.Comm, ranks []int) []int {
	numbers, renumbered := c.JobRanks(), make([]int, len(ranks))
	for i, rank := range ranks {
		renumbered[i] = numbers[rank]
	}
	return renumbered
}

// begin sets the name of a new communicator.
func (j *journal) begin(name int64) {
	j.endRun()
	j.run.Name = name
}

func (j *journal) endRun() {
	if j.run.Live != nil {
		_ = j.log.Encode(j.run) // If this fails, the test only lacks a record.
	}
	j.run.Live = nil
}

// note records the outcome of a step.
func (j *journal) note(c *ccl.Comm, step int, err error) {
	if err != nil {
		j.endRun()
		j.blame(c, err)
		return
	}
	live := jobRanks(c, c.Live())
	if !slices.Equal(live, j.run.Live) {
		j.endRun()
		j.run = record{Rank: c.JobRanks()[c.Rank()], Name: j.run.Name, From: step, To: step, Live: live}
		_ = j.log.Encode(j.run)
	}
	j.run.To = step
}

// blame records an error once, for the communicator that returned it, since its ranks are numbered there.
func (j *journal) blame(c *ccl.Comm, err error) {
	if e, ok := errors.AsType[*ccl.Error](err); ok && e != j.blamed {
		j.blamed = e
		_ = j.log.Encode(record{Rank: c.JobRanks()[c.Rank()], Code: e.Code, Blamed: jobRanks(c, e.Ranks), Message: e.Error(), Members: c.JobRanks()})
	}
}
