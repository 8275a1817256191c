package comm

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/p2p"
)

// submission is calls that end together: a group, or one blocking call. It has up to two parts, its collectives and its
// sends and receives, which run side by side. The progress loop's driver owns it from Admit until it has ended.
type submission struct {
	call.Batch
	comm *Comm
	ctx  context.Context
	p2p  p2p.Batch
	// turnOf, if not nil, has a submission without calls wait for the earlier collectives. It is the name of the call that needs that.
	turnOf any

	work    *Work
	started bool        // Its work is a request of the progress loop.
	parts   int         // Those that have not ended.
	next    *submission // In the collective queue.
}

func (s *submission) init(c *Comm) {
	s.comm, s.Owner, s.p2p.Submitter = c, &c.owner, s
}

// prepare follows Record. The first few sends and receives may be done already.
func (s *submission) prepare(done int) {
	s.ctx = s.Context()
	for i := done; i < len(s.PointToPoint); i++ {
		s.p2p.Add(&s.PointToPoint[i])
	}
}

// isLarge reports whether the submission is worth a goroutine of its own.
func (s *submission) isLarge() bool {
	return bytesOf(s.Collectives)+bytesOf(s.PointToPoint) >= int(tuning.BackgroundFrom)
}

func bytesOf(calls []call.Args) (bytes int) {
	for i := range calls {
		a := &calls[i]
		bytes += max(a.Dst.Count, a.Src.Count) * a.Type.Size()
	}
	return bytes
}

// name returns what an error calls a submission that is waiting for its turn.
func (s *submission) name() string {
	if s.turnOf != nil {
		return fmt.Sprint(s.turnOf)
	}
	return s.Collectives[0].Name()
}

// Admit implements progress.Submission.
func (s *submission) Admit() {
	c := s.comm
	s.work.live = c.live.Load()
	// One part is this method's, so that the submission cannot end while it is being handed out.
	s.parts = 1
	if len(s.Collectives) > 0 || s.turnOf != nil {
		s.parts++
		c.collectives.add(s)
	}
	if s.p2p.Len() > 0 {
		s.parts++
		s.p2p.Context = s.ctx
		c.matcher.Admit(&s.p2p)
	} else if failure := c.group.AsyncError(); failure != nil && s.parts == 1 {
		s.fail(failure)
	}
	s.endPart(nil)
}

// PointToPointEnded implements p2p.Submitter.
func (s *submission) PointToPointEnded(err error) { s.endPart(err) }

// IsAwaited implements p2p.Submitter.
func (s *submission) IsAwaited() bool { return s == &s.comm.blocking || s.work.request.IsAwaited() }

// fail keeps the submission's first error.
func (s *submission) fail(err error) {
	if s.work.err == nil {
		s.work.err = err
	}
}

// endPart ends the submission with its last part, and empties it for reuse.
func (s *submission) endPart(err error) {
	s.fail(err)
	s.parts--
	if s.parts > 0 {
		return
	}
	s.Reset()
	s.p2p.Reset()
	s.ctx, s.turnOf = nil, nil
	if s.started {
		s.comm.loop.Complete(&s.work.request)
	}
}

// submissionRing has the submissions of the last few calls of Start. It belongs to the communicator's caller.
type submissionRing struct {
	slots [16]*submission
	last  int
}

// free returns an empty submission. The driver lets go of one before it ends its work, so it can then be reused without a lock.
func (r *submissionRing) free(c *Comm) *submission {
	if !r.slots[r.last].isFree() {
		r.last = (r.last + 1) % len(r.slots)
	}
	if !r.slots[r.last].isFree() {
		r.slots[r.last] = new(submission)
		r.slots[r.last].init(c)
	}
	return r.slots[r.last]
}

func (s *submission) isFree() bool { return s != nil && (s.work == nil || s.work.request.Ended()) }
