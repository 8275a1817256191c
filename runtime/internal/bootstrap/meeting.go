package bootstrap

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
)

// This file has the rendezvous's rules. Only the run goroutine calls into it.

func (s *Server) finished() bool {
	if s.failure != nil {
		return len(s.claimed) >= s.size
	}
	return s.met && s.ready == s.size
}

func (s *Server) handle(e event) {
	switch v := e.visitor; {
	case e.refused != nil:
		s.refused = e.refused
		if fault.OutOfDescriptors(e.refused.Cause) {
			s.starve(e.refused)
		}
	case e.rival != nil:
		if s.failure == nil && !s.met {
			s.fail(e.rival)
		}
	case e.report == nil && !e.gone:
		s.starvedTo = time.Time{}
		s.admit(v)
	case s.failure != nil || !v.admitted:
	case e.gone && s.gaveUp != nil:
		v.present = true // it has run out of patience too
	case e.gone:
		s.fail(fault.New(errcode.RankFailed, "rank %d exited", v.join.Rank).Blaming(v.join.Rank))
	case e.report.Failed != nil && e.report.GaveUp && e.report.Failed.Code == errcode.Timeout:
		s.poll(e.report.Failed)
	case e.report.Present:
		v.present = true
		s.checkPoll()
	case e.report.Failed != nil:
		s.fail(e.report.Failed)
	case e.report.Post != nil && v.post == nil:
		if v.post, s.posts = e.report.Post, s.posts+1; s.posts == s.size {
			s.publish()
		}
	case !v.ready:
		s.markReady(v)
	}
}

// markReady ends the meeting once all ranks are ready. It fails if one of them has timed out meanwhile.
func (s *Server) markReady(v *visitor) {
	v.ready = true
	s.ready++
	if s.ready != s.size {
		return
	}
	if s.gaveUp != nil {
		s.fail(s.gaveUp)
	} else {
		s.conclude(answer{}, s.visitors...)
	}
}

// starve fails a meeting that stays out of descriptors: the ranks that came keep theirs until all have.
func (s *Server) starve(cause *fault.Error) {
	now := time.Now()
	if now.Sub(s.starvedTo) > starveTime/2 {
		s.starvedFrom = now
	}
	if s.starvedTo = now; !s.met && s.failure == nil && now.Sub(s.starvedFrom) > starveTime {
		err := fault.New(errcode.System, "the rendezvous needs a descriptor for each rank, and had let in %d: %w; raise ulimit -n", len(s.visitors), cause.Cause)
		if s.rank != noRank {
			err = err.Blaming(s.rank)
		}
		s.fail(err)
	}
}

func (s *Server) admit(v *visitor) {
	j := &v.join
	if s.met && s.failure == nil {
		// It slipped in as the door closed. Dropped, it looks for the next rendezvous.
		v.conn.Close()
		return
	}
	if j.Job != "" && s.place.job != "" && j.Job != s.place.job {
		s.refused = fault.New(errcode.InvalidUsage, "job %q meets here, and a rank of %q came; the parts of one job need the same command, or the same --job-id or %s", s.place.job, j.Job, param.JobID)
		v.conn.Post(answer{Away: s.refused.Message})
		return
	}
	if j.Process == process && j.Rival {
		v.conn.Post(answer{}) // the address leads to this rendezvous after all
		return
	}
	if j.Rival && s.claimed[j.Rank] == nil {
		v.conn.Close() // it comes again, once this process's own rank has
		return
	}
	if j.Process == process && s.rank == noRank {
		s.setRank(j.Rank)
		for _, earlier := range s.visitors {
			earlier.conn.Post(answer{Server: s.rank, Poll: true})
		}
	}
	first := s.claimed[j.Rank]
	s.visitors, s.size, v.admitted = append(s.visitors, v), max(s.size, min(j.Size, maxSize())), true
	if j.Rank >= 0 && j.Rank < s.size && first == nil {
		s.claimed[j.Rank] = v
	}
	if s.failure != nil {
		s.conclude(answer{Failed: s.failure}, v)
		return
	}
	if err := s.conflict(j, first); err != nil {
		s.fail(err)
		return
	}
	v.conn.Post(answer{Server: s.rank})
	if len(s.visitors) == s.size {
		s.meet()
	}
}

// conflict checks the latest visitor against the earlier ones, which agree with each other.
// first is the one that has claimed its rank already, or nil.
func (s *Server) conflict(j *join, first *visitor) *fault.Error {
	dispute := func(format string, field func(*join) int) *fault.Error {
		if field(j) == field(&s.visitors[0].join) {
			return nil
		}
		var claims []fault.RankValue
		for _, v := range s.visitors {
			claims = append(claims, fault.RankValue{Rank: v.join.Rank, Text: fmt.Sprintf(format, field(&v.join))})
		}
		return fault.MismatchReport(claims)
	}
	if err := dispute("came with wire version %d", func(j *join) int { return j.Wire }); err != nil {
		return err
	}
	if j.Wire != wireVersion {
		return fault.New(errcode.Mismatch, "rank %d came with wire version %d, and the rendezvous has %d", j.Rank, j.Wire, wireVersion).Blaming(j.Rank)
	}
	if err := CheckRank(j.Rank, j.Size); err != nil {
		return fault.From(err).Blaming(j.Rank)
	}
	if first != nil {
		err := fault.New(errcode.InvalidUsage, "rank %d came twice: as %s, and as %s", j.Rank, first.join.Where, j.Where).Blaming(j.Rank)
		if missing := s.missing(); len(missing) > 0 {
			err.Message += fmt.Sprintf("; %s of %d had not come", fault.FormatRanks(missing), s.size)
		}
		return err
	}
	return dispute("came with size %d", func(j *join) int { return j.Size })
}

func (s *Server) joins() []join {
	joins := make([]join, s.size)
	for rank, v := range s.visitors {
		joins[rank] = v.join
	}
	return joins
}

// meet is the capabilities stage.
func (s *Server) meet() {
	// The place is free before any rank can return and meet there again.
	s.met = true
	s.closeListeners()
	if s.door != nil {
		s.door.Stop()
	}
	slices.SortFunc(s.visitors, func(a, b *visitor) int { return a.join.Rank - b.join.Rank })
	var via netip.Addr // by which other machines came here
	for _, v := range s.visitors {
		if at := v.conn.Local(); at.IsValid() && !at.IsLoopback() && !v.cameFromHere() {
			via = at
		}
	}
	joins := s.joins()
	rosters, err := agree(joins, !via.IsValid())
	var t *table
	if err == nil && !via.IsValid() {
		t, err = tabulate(joins, nil)
	}
	if err != nil {
		s.fail(err)
		return
	}
	var nonce []byte
	if t == nil || MostNeighbours(t.Sites) < s.size {
		t, nonce = nil, []byte(randomName())
	}
	tag, began := newTag(), observe.Now()
	for rank, v := range s.visitors {
		r := &rosters[rank]
		r.Tag, r.Began = tag, began
		if r.Nonce, r.Via = nonce, via; v.conn.Remote().IsValid() && !v.conn.Remote().IsLoopback() && !v.cameFromHere() {
			r.Via = v.conn.Remote()
		}
		if v.conn.Post(answer{Roster: r}); t != nil {
			v.conn.Post(answer{Table: t})
		}
	}
}

// cameFromHere reports whether a rank of this machine came by one of its addresses, for want of
// an abstract socket. That shows nothing of where the address leads.
func (v *visitor) cameFromHere() bool {
	return v.join.Capabilities.Confined && v.conn.Local() == v.conn.Remote()
}

// publish ends the addresses stage.
func (s *Server) publish() {
	posts := make([]*post, s.size)
	for rank, v := range s.visitors {
		posts[rank] = v.post
	}
	t, err := tabulate(s.joins(), posts)
	if err != nil {
		s.fail(err)
		return
	}
	first, end := heirs(noRank, s.size)
	for _, v := range s.visitors[first:end] {
		v.conn.Post(answer{Table: t})
	}
}

// missing returns the ranks that nobody has claimed.
func (s *Server) missing() (ranks []int) {
	for rank := range s.size {
		if s.claimed[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// pollTime is how long ranks have to answer a poll. It is well within verdictGrace.
const pollTime = verdictGrace / 4

// poll follows a rank's timeout. Once all have met, the ranks wait for each other, so
// those that are not ready may be healthy. The ones that do not answer are to blame.
func (s *Server) poll(gaveUp *fault.Error) {
	if !s.met {
		s.fail(s.overdue(gaveUp, s.missing(), "never came"))
	} else if s.gaveUp == nil {
		s.gaveUp = gaveUp
		s.polling.Elapsed()
		for _, v := range s.visitors {
			v.present = false
			v.conn.Post(answer{Server: s.rank, Poll: true})
		}
	}
}

// checkPoll fails the meeting once all have answered the poll, or its time is up.
func (s *Server) checkPoll() {
	if s.gaveUp == nil || s.failure != nil {
		return
	}
	var silent, unready []int
	for rank, v := range s.visitors {
		if !v.present {
			silent = append(silent, rank)
		}
		if !v.ready && (v.post == nil || s.posts == s.size) {
			unready = append(unready, rank)
		}
	}
	if len(silent) == 0 {
		s.fail(s.overdue(s.gaveUp, unready, "came but did not get ready"))
	} else if s.polling.Elapsed() >= pollTime {
		s.fail(s.overdue(s.gaveUp, silent, "came but then stopped answering"))
	}
}

// overdue names the ranks that one rank has tired of waiting for.
func (s *Server) overdue(gaveUp *fault.Error, late []int, what string) *fault.Error {
	err := gaveUp.In("%s of %d %s", fault.FormatRanks(late), s.size, what).Blaming(late...)
	if s.refused != nil {
		err.Message += "; a caller was turned away: " + s.refused.Message
	}
	if !s.met && s.place.obstacle != "" {
		err.Message += "; " + s.place.obstacle
	}
	return err
}

func (s *Server) fail(err *fault.Error) {
	s.failure = err
	s.conclude(answer{Failed: err}, s.visitors...)
}

// conclude gives a verdict. This process's own ranks get it last, since they may exit on hearing it.
func (s *Server) conclude(a answer, visitors ...*visitor) {
	for _, own := range []bool{false, true} {
		for _, v := range visitors {
			if (v.join.Process == process) == own {
				v.conn.Post(a) // its receiver reports a broken connection
			}
		}
		for start := time.Now(); time.Since(start) < linger && slices.ContainsFunc(visitors, func(v *visitor) bool { return !v.conn.Posted() }); {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

func maxSize() int { return int(tuning.JobRanks.Value()) }

// CheckRank refuses a rank or size that cannot be.
func CheckRank(rank, size int) error {
	switch {
	case size < 1:
		return fault.New(errcode.InvalidArgument, "the number of ranks is %d, and must be at least 1", size)
	case size > maxSize():
		return fault.New(errcode.Unsupported, "the number of ranks is %d, and a job holds at most %d: start fewer", size, maxSize())
	case rank < 0 || rank >= size:
		return fault.New(errcode.InvalidArgument, "rank %d is not between 0 and %d", rank, size-1)
	}
	return nil
}
