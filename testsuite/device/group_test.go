//go:build linux

package device

import (
	"errors"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/oracle"
)

// A shift by 0 places sends to the own rank.
var sendsToItself = seated("sends to itself", func(s *seat) {
	s.try(oracle.Call{Form: oracle.Form{Collective: tuning.Send, Tagged: true}, Type: dtype.I32, Count: 5})
})

func TestGroupSendsToTheOwnRank(t *testing.T) {
	each(t, pick(targets), func(t *testing.T, v target) { run(t, v.job(t, "aa"), sendsToItself) })
}

// Both ranks receive on one stream and send on two, the other one first.
var groupsAcrossStreams = seated("groups across streams", func(s *seat) {
	rank, peer := int32(s.rank()), 1-s.rank()
	out, in := s.holding(rank, 10+rank), s.holding(-1, -1)
	second := *s
	second.stream = s.newStream()
	must(s.comm.Group(func(g *device.Comm) error {
		return errors.Join(
			g.Recv(in.at, 1, dtype.I32, peer, s.stream), g.Recv(in.at+4, 1, dtype.I32, peer, s.stream),
			g.Send(out.at, 1, dtype.I32, peer, second.stream), g.Send(out.at+4, 1, dtype.I32, peer, s.stream),
		)
	}))
	must(errors.Join(s.wait(), second.wait()))
	s.holds(in, 1-rank, 11-rank)
})

func TestGroupKeepsOrderAcrossStreams(t *testing.T) {
	each(t, pick(targets), func(t *testing.T, v target) { run(t, v.job(t, "aa"), groupsAcrossStreams) })
}

// Rank 0 sends a short message and a longer one in a group, and rank 1 receives them one by one.
var groupsTwoSizes = seated("groups two sizes", func(s *seat) {
	b := s.holding(0, 0, 0)
	if s.rank() == 0 {
		b = s.holding(1, 2, 3)
		must(s.comm.Group(func(g *device.Comm) error {
			return errors.Join(g.Send(b.at, 1, dtype.I32, 1, s.stream), g.Send(b.at+4, 2, dtype.I32, 1, s.stream))
		}))
	} else {
		must(s.comm.Recv(b.at, 1, dtype.I32, 0, s.stream))
		must(s.comm.Recv(b.at+4, 2, dtype.I32, 0, s.stream))
	}
	must(s.wait())
	s.holds(b, 1, 2, 3)
})

func TestGroupKeepsOrderOfSizes(t *testing.T) {
	each(t, pick(targets), func(t *testing.T, v target) { run(t, v.job(t, "aa"), groupsTwoSizes) })
}
