package engine

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// fakeMemory implements transport.PeerMemory for ranks of one process.
type fakeMemory struct {
	exported *[]unsafe.Pointer // A block is an index into it, plus 1.
	// The rank cannot export, cannot import, or sees that this peer has failed.
	private, cannotImport bool
	failedPeer            int

	imports          int
	writing, revoked bool
}

func (m *fakeMemory) Export(buffer unsafe.Pointer, _ int) transport.Handle {
	if m.private {
		return transport.Handle{}
	}
	*m.exported = append(*m.exported, buffer)
	return transport.Handle{Block: uint64(len(*m.exported))}
}

// Import finds that each export has yet to arrive at the first try.
func (m *fakeMemory) Import(_ int, h transport.Handle, _ int) (unsafe.Pointer, error) {
	m.imports++
	switch {
	case m.cannotImport:
		return nil, transport.ErrNotImported
	case m.imports == 1:
		return nil, nil
	}
	return (*m.exported)[h.Block-1], nil
}

func (*fakeMemory) Release()                          {}
func (m *fakeMemory) SetWriting(on bool)              { m.writing = on }
func (m *fakeMemory) FailedPeer() int                 { return m.failedPeer }
func (*fakeMemory) IsShared(unsafe.Pointer, int) bool { return true }
func (m *fakeMemory) Revoke(p unsafe.Pointer, _ int)  { m.revoked = p != nil }

func newDirectRanks(recovers bool) (*ranks, []*fakeMemory) {
	var memories []*fakeMemory
	exported := new([]unsafe.Pointer)
	rs := newRanks([]int{0, 0, 0}, false, func(c *Config) {
		memories = append(memories, &fakeMemory{exported: exported, failedPeer: -1, imports: 1})
		c.Memory, c.Recovers = memories[c.Rank], recovers
	})
	memories[1].imports = 0
	return rs, memories
}

var directAllReduce = trial{collective: tuning.AllReduce, algorithm: tuning.TwoShot, count: 500_001, direct: true}

func TestDirectCalls(t *testing.T) {
	for _, recovers := range []bool{false, true} {
		for _, plain := range []bool{false, true} {
			rs, memories := newDirectRanks(recovers)
			for _, e := range rs.engines {
				e.Plain = plain
			}
			for _, call := range []trial{directAllReduce, {collective: tuning.AllGather, algorithm: tuning.Ring, count: 70_001, direct: true, stream: true}} {
				if programs := rs.check(t, call); !programs[0].directCompiled || memories[0].writing {
					t.Errorf("%+v did not run directly, or is still writing", call)
				}
			}
		}
	}
}

func TestOneRankMakesAllSendMessages(t *testing.T) {
	for name, hinder := range map[string]func(*fakeMemory){
		"cannot export": func(m *fakeMemory) { m.private = true },
		"cannot import": func(m *fakeMemory) { m.cannotImport = true },
	} {
		rs, memories := newDirectRanks(false)
		hinder(memories[2])
		call := directAllReduce
		call.count = 5000
		if programs := rs.check(t, call); programs[0].directCompiled {
			t.Errorf("rank 2 %s, yet the call ran directly", name)
		}
	}
}

func TestNoWriteFollowsAPeersFailure(t *testing.T) {
	rs, memories := newDirectRanks(false)
	var programs [3]Program
	var dsts [][]int32
	for rank := range programs {
		memories[rank].failedPeer = 5
		dsts = append(dsts, rs.start(&directAllReduce, rank, &programs[rank]))
	}
	statuses, err := rs.advance(rs.engines)
	for rank, e := range rs.engines {
		if statuses[rank] != progress.Blocked || e.Awaited() != 5 || memories[rank].writing || slices.Max(dsts[rank]) != 0 {
			t.Errorf("rank %d has status %v (%v), waits for rank %d, or has written", rank, statuses[rank], err, e.Awaited())
		}
		e.Finish(true)
		if !memories[rank].revoked {
			t.Errorf("rank %d has not revoked dst", rank)
		}
	}
}
