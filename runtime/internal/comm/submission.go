package comm

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/p2p"
	"github.com/goccl/goccl/runtime/internal/progress"
)

// submission is calls that end together: a group, or one blocking call. It has up to two parts, its collectives and its
// sends and receives, which run side by side on their own progress loops. Each loop's driver owns its part from Admit until that has ended.
type submission struct {
	call.Batch
	comm *Comm
	ctx  context.Context
	p2p  p2p.Batch
	// turnOf, if not nil, has a submission without calls wait for the earlier collectives. It is the name of the call that needs that.
	turnOf any

	// work points to ownWork in a blocking call. The submission is then freed by run, and otherwise by the last part to end.
	work    *Work
	ownWork Work
	// partsLeft counts the parts of a started submission that have not ended, if it has two.
	partsLeft atomic.Int32
	next      *submission // In the collective queue.
	// taken is 1 while the submission is in use. It is accessed atomically.
	taken uint32
}

// collectivePart and messagePart are a submission as each of the loops sees it.
type (
	collectivePart submission
	messagePart    submission
)

// prepare follows Record. The first few sends and receives may be done already.
func (s *submission) prepare(done int) {
	s.ctx = s.Context()
	s.addMessages(s.PointToPoint[done:])
}

func (s *submission) addMessages(calls []call.Args) {
	for i := range calls {
		s.p2p.Add(&calls[i])
	}
}

func (s *submission) hasCollectives() bool { return len(s.Collectives) > 0 || s.turnOf != nil }

func (s *submission) hasFunction() bool {
	for i := range s.Collectives {
		if s.Collectives[i].Combiner != nil {
			return true
		}
	}
	return false
}

func (s *submission) isBlocking() bool { return s.work == &s.ownWork }

// areLarge reports whether calls are worth a goroutine of their own.
func areLarge(calls []call.Args) bool {
	bytes := 0
	for i := range calls {
		a := &calls[i]
		bytes += max(a.Dst.Count, a.Src.Count) * a.Type.Size()
	}
	return bytes >= int(tuning.BackgroundFrom)
}

// name returns what an error calls a submission that is waiting for its turn.
func (s *submission) name() string {
	if s.turnOf != nil {
		return fmt.Sprint(s.turnOf)
	}
	return s.Collectives[0].Name()
}

// run makes the calls, frees the submission, and returns the error. For collectives the caller has acquired the communicator.
func (s *submission) run() error {
	s.ownWork = Work{}
	s.start(&s.ownWork)
	if ctx, ok := s.ctx.(foreign.WaitingContext); ok {
		s.ownWork.WaitWhile(ctx.NextWait)
	}
	err := s.ownWork.Wait()
	s.free()
	return err
}

// start hands the parts to their loops, with w for the result. For collectives the caller has acquired
// the communicator. Unless w is s.ownWork, the submission may be in other use by the time that start returns.
func (s *submission) start(w *Work) {
	c := s.comm
	s.work, w.live = w, c.live.Load()
	isBlocking, hasCollectives, hasMessages := s.isBlocking(), s.hasCollectives(), s.p2p.Len() > 0
	if hasCollectives && hasMessages && !isBlocking {
		s.partsLeft.Store(2)
	}
	if hasMessages {
		w.messages.loop, w.submission = c.messages.loop, s
		var isOpen bool
		if isBlocking && !hasCollectives {
			_, interruptible := s.ctx.(foreign.WaitingContext)
			isOpen = c.messages.loop.StartAndDrive((*messagePart)(s), &w.messages.request, interruptible)
		} else {
			isOpen = c.messages.loop.Start((*messagePart)(s), !isBlocking && areLarge(s.PointToPoint))
		}
		if !isOpen {
			w.messages.loop = nil
			s.endPart(&w.messages, call.ErrClosed)
		}
	}
	switch {
	case hasCollectives && isBlocking && c.loop.IsIdle():
		c.collectives.add(s)
		c.loop.RunAlone()
	case hasCollectives:
		w.collectives.loop = c.loop
		if s.hasFunction() {
			c.loop.ExpectLongSteps()
		}
		c.loop.Start((*collectivePart)(s), !isBlocking && (areLarge(s.Collectives) || c.mayBlock))
	case !hasMessages:
		if failure := c.group.AsyncError(); failure != nil {
			w.Fail(failure)
		}
		s.endPart(&w.collectives, nil)
	}
}

// Admit implements progress.Submission.
func (s *collectivePart) Admit() { s.comm.collectives.add((*submission)(s)) }

// Admit implements progress.Submission.
func (s *messagePart) Admit() {
	s.p2p.Context = s.ctx
	s.comm.messages.matcher.Admit(&s.p2p)
}

// BatchEnded implements p2p.Submitter.
func (s *messagePart) BatchEnded(err error) {
	(*submission)(s).endPart(&s.work.messages, err)
}

// Interest implements p2p.Submitter.
func (s *messagePart) Interest() progress.Interest {
	return (*submission)(s).interestIn(&s.work.messages)
}

func (s *submission) interestIn(p *part) progress.Interest {
	if s.isBlocking() {
		return progress.Awaited
	}
	return p.request.Interest()
}

// fail keeps the part's first error.
func (p *part) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// endPart ends one of the parts of s.work. The part's driver may not use the submission afterwards.
func (s *submission) endPart(p *part, err error) {
	w, isStarted := s.work, !s.isBlocking()
	p.fail(err)
	if isStarted && (s.partsLeft.Load() == 0 || s.partsLeft.Add(-1) == 0) {
		s.free()
	}
	if p.loop != nil {
		p.loop.Complete(&p.request)
	}
	if isStarted {
		w.runAfterEnd()
	}
}

// free empties the submission, and lets any goroutine take it.
func (s *submission) free() {
	s.Reset()
	s.p2p.Reset()
	s.ctx, s.turnOf, s.work = nil, nil, nil
	memops.StoreRelease(&s.taken, 0)
}

// submissionPool has the submissions of the last few calls, so that calls do not allocate. It is safe from any goroutine.
type submissionPool struct {
	slots    [16]atomic.Pointer[submission]
	replaced atomic.Uint32
}

// take returns an empty submission, which must be freed.
func (p *submissionPool) take(c *Comm) *submission {
	for i := range p.slots {
		s := p.slots[i].Load()
		if s != nil && atomic.LoadUint32(&s.taken) == 0 && atomic.CompareAndSwapUint32(&s.taken, 0, 1) {
			return s
		}
	}
	s := &submission{comm: c, taken: 1}
	s.Owner, s.p2p.Submitter = &c.owner, (*messagePart)(s)
	p.slots[(p.replaced.Add(1)-1)%uint32(len(p.slots))].Store(s)
	return s
}
