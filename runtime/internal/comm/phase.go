package comm

import (
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/status"
)

// Phase is a state of a communicator's recovery.
type Phase int

// The phases, in order. A further failure leads from Reconstruction back to Isolation, and any may lead to Abandoned.
const (
	Normal         Phase = iota
	Detection            // a call has been interrupted, or another rank has begun to recover
	Isolation            // the survivors vote the dead out, and compare their last calls
	Reconstruction       // they make buffers, links and plans
	Resuming             // the interrupted call completes or is redone
	Abandoned
)

func (p Phase) String() string {
	if p < Normal || p > Abandoned {
		return "unknown"
	}
	return [...]string{"normal", "detection", "isolation", "reconstruction", "resuming", "abandoned"}[p]
}

// Progress is the entry into a Phase.
type Progress struct {
	Phase   Phase
	Lost    []int         // peers, as far as they are known
	Elapsed time.Duration // since Detection
	Err     error         // the cause or, for Abandoned, the outcome
}

// passage is one recovery's way through the phases. The nil passage is silent.
type passage struct {
	comm    *Comm
	phase   Phase
	began   time.Time
	cause   *fault.Error
	members []int // when it began
	lost    []int
}

func (c *Comm) detect(cause *fault.Error, members []int) *passage {
	p := &passage{comm: c, began: time.Now(), cause: cause, members: members}
	p.lost = without(members, without(members, c.group.Lost()))
	p.advance(Detection)
	return p
}

// advance passes through every phase up to the given one.
func (p *passage) advance(to Phase) {
	for p != nil && p.phase < to {
		p.enter(p.phase + 1)
	}
}

// regroup begins Reconstruction with these ranks, again if need be.
func (p *passage) regroup(left []int) {
	if p == nil {
		return
	}
	if p.phase == Reconstruction {
		p.enter(Isolation)
	}
	p.lost = without(p.members, left)
	p.advance(Reconstruction)
}

// end is the last step.
func (p *passage) end(err *fault.Error) {
	switch {
	case p == nil:
	case err != nil:
		p.cause = err
		p.enter(Abandoned)
	default:
		p.advance(Resuming)
		p.enter(Normal)
	}
}

func (p *passage) enter(phase Phase) {
	p.phase = phase
	progress := Progress{phase, p.comm.group.WorldRanksOf(p.lost), time.Since(p.began), p.cause}
	step := status.Recovery{Phase: phase.String(), Lost: slices.Clone(progress.Lost), Elapsed: progress.Elapsed, Cause: p.cause.Message}
	p.comm.record.RecordPhase(step, phase == Normal || phase == Abandoned)
	if notify := p.comm.options.OnRecovery; notify != nil {
		notify(progress)
	}
}
