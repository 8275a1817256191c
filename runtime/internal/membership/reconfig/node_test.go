package reconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// cluster joins Nodes by one ordered queue that carries JSON. A closed rank's Node is nil.
type cluster struct {
	t          *testing.T
	nodes      []*Node
	membership Membership
	queue      []packet
	ranks      []record
}

type packet struct {
	from int
	Envelope
}

// record is what a rank has been told to do.
type record struct {
	openFailure *fault.Error // what its Open is to give
	peers       *Peers
	discards    int
	wantsVote   bool
	done        *View
	failed      *fault.Error
}

func newCluster(t *testing.T, size int) *cluster {
	c := &cluster{t: t, ranks: make([]record, size), membership: Membership{Evicted: make([]bool, size), Lost: make([]bool, size)}}
	var ranks []int
	for rank := range size {
		ranks = append(ranks, rank)
	}
	for rank := range size {
		c.nodes = append(c.nodes, New(Config{Self: rank, Comm: 7, Ranks: ranks, ProbeInterval: time.Second, Machine: func(rank int) int { return rank / 3 }}))
	}
	return c
}

func (c *cluster) post(from int, send []Envelope) {
	for _, e := range send {
		c.queue = append(c.queue, packet{from, e})
	}
}

func (c *cluster) start(shrink bool, state CallState, ranks ...int) {
	for _, rank := range ranks {
		c.ranks[rank].done = nil
		c.nodes[rank].Start(shrink, state)
		c.advance(rank)
	}
}

func (c *cluster) advance(rank int) {
	n, r := c.nodes[rank], &c.ranks[rank]
	out := n.Advance(0, c.membership)
	c.post(rank, out.Send)
	r.wantsVote = out.RequestVote
	if out.Discard {
		r.discards++
	}
	switch {
	case out.Open != nil:
		n.Opened(Endpoint{fmt.Append(nil, "address of ", rank), map[int][]byte{rank + 1: {byte(rank)}}}, r.openFailure)
		c.advance(rank)
	case out.Attach != nil:
		r.peers = out.Attach
		n.Attached()
		c.advance(rank)
	case out.Done != nil || out.Failed != nil:
		r.done, r.failed = out.Done, out.Failed
	}
}

// runUntil delivers messages until none is left, or the next is of the given kind.
func (c *cluster) runUntil(kind Kind) {
	for len(c.queue) > 0 && c.queue[0].Message.Kind != kind {
		p := c.queue[0]
		c.queue = c.queue[1:]
		var m Message
		data, err := json.Marshal(p.Message)
		if err == nil {
			err = json.Unmarshal(data, &m)
		}
		switch {
		case err != nil:
			c.t.Fatal(err)
		case c.membership.Lost[p.To] || c.membership.Lost[p.from]:
		case c.nodes[p.To] == nil:
			c.post(p.To, Refuse(p.from, m))
		default:
			c.nodes[p.To].Step(p.from, m)
			c.advance(p.To)
		}
	}
}

func (c *cluster) run() { c.runUntil(kinds) }

func (c *cluster) evict(victim int) {
	c.membership.Epoch++
	c.membership.Lost[victim], c.membership.Evicted[victim] = true, true
	for rank := range c.nodes {
		if !c.membership.Evicted[rank] {
			c.advance(rank)
		}
	}
}

// expect checks that the members have ended their rounds in one view, which none of them wants to replace.
func (c *cluster) expect(complete uint64, members ...int) {
	c.t.Helper()
	for _, rank := range members {
		view := c.ranks[rank].done
		if view == nil || view.ID != c.ranks[members[0]].done.ID || !slices.Equal(view.Members, members) || view.Complete != complete {
			c.t.Fatalf("rank %d has view %+v, and awaits %v; want %v with call %d complete", rank, view, c.nodes[rank].Awaited(), members, complete)
		}
		if c.nodes[rank].Wanted(c.membership) {
			c.t.Errorf("rank %d is to leave its new view", rank)
		}
	}
}

var (
	holding = CallState{Returned: 4, Last: 40, Holds: true, Held: 50, Generation: 1}
	running = CallState{Returned: 4, Last: 40}
)

func TestRoundWaitsForTheVoteAndCompletesAHeldCall(t *testing.T) {
	c := newCluster(t, 3)
	c.membership.Lost[0] = true
	c.start(false, holding, 1, 2)
	if len(c.queue) > 0 || !c.ranks[1].wantsVote || !slices.Equal(c.nodes[1].Awaited(), []int{0}) {
		t.Fatalf("before the vote, rank 1 has %+v and awaits %v, and %v is sent", c.ranks[1], c.nodes[1].Awaited(), c.queue)
	}
	c.evict(0)
	c.run()
	c.expect(5, 1, 2)
	if got := string(c.ranks[2].peers.Addresses[1]); got != "address of 1" {
		t.Errorf("rank 2 has %q for rank 1", got)
	}
}

func TestOneRankMakesTheOthersLeaveTheirView(t *testing.T) {
	c := newCluster(t, 3)
	c.start(false, CallState{}, 0, 1, 2)
	c.run()
	c.expect(0, 0, 1, 2)
	c.start(false, running, 2)
	for _, rank := range []int{0, 1} {
		c.run()
		if !c.nodes[rank].Wanted(c.membership) {
			t.Fatalf("rank %d stays in its view", rank)
		}
		c.start(false, holding, rank)
	}
	c.run()
	c.expect(4, 0, 1, 2)
	if got := c.ranks[1].done.Generation; got != 2 {
		t.Errorf("the second view has generation %d", got)
	}
}

func TestEvictionAtEachStepStartsAnotherAttempt(t *testing.T) {
	for _, shrink := range []bool{false, true} {
		for _, kind := range []Kind{Prepare, Report, Decision, Ready} {
			for _, victim := range []int{0, 2} {
				c := newCluster(t, 3)
				c.start(shrink, running, 0, 1, 2)
				c.runUntil(kind)
				c.evict(victim)
				c.run()
				c.expect(4, without([]int{0, 1, 2}, []int{victim})...)
				if kind == Ready && c.ranks[1].discards != 1 {
					t.Errorf("rank 1 has discarded %d views", c.ranks[1].discards)
				}
			}
		}
	}
}

func TestCoordinatorThatClosesTellsThoseThatHaveReported(t *testing.T) {
	c := newCluster(t, 3)
	c.start(false, running, 0)
	c.run()
	c.start(false, running, 1)
	c.run()
	c.nodes[0].Abandon()
	c.post(0, c.nodes[0].Close())
	c.nodes[0] = nil
	c.start(false, running, 2)
	c.run()
	c.expect(4, 1, 2)
}

func TestFailuresReachAllParticipants(t *testing.T) {
	for code, prepare := range map[errcode.Code]func(*cluster){
		errcode.InconsistentData: func(c *cluster) { c.start(false, CallState{Returned: 4, Last: 41}, 2) },
		errcode.OutOfMemory: func(c *cluster) {
			c.ranks[2].openFailure = fault.New(errcode.OutOfMemory, "no room")
			c.start(false, running, 2)
		},
	} {
		c := newCluster(t, 3)
		prepare(c)
		c.start(false, running, 0, 1)
		c.run()
		for rank, r := range c.ranks {
			if r.failed == nil || r.failed.Code != code || (r.discards == 1) != (code == errcode.OutOfMemory) {
				t.Errorf("rank %d has %+v; want %v", rank, r, code)
			}
		}
	}
}

func TestShrinkIsNotFinishedWithARankThatHasWithdrawn(t *testing.T) {
	c := newCluster(t, 3)
	c.start(true, CallState{}, 0, 1, 2)
	c.runUntil(Addresses)
	held := c.queue
	c.queue = nil
	c.post(2, c.nodes[2].Abandon().Send)
	c.queue = append(c.queue, held...)
	c.run()
	if r := c.ranks[1]; r.done != nil || r.discards != 1 {
		t.Fatalf("rank 1 has %+v", r)
	}
	c.start(true, CallState{}, 0, 2)
	c.run()
	c.expect(0, 0, 1, 2)
}

func TestLongWaitProbesAndNamesTheMissingRank(t *testing.T) {
	c := newCluster(t, 3)
	c.start(false, running, 0, 1)
	c.run()
	for rank, want := range [][]int{{2}, {0}} {
		early, due := c.nodes[rank].Advance(1, c.membership), c.nodes[rank].Advance(time.Second, c.membership)
		if early.Probe != nil || early.Wake != time.Second || !slices.Equal(due.Probe, want) {
			t.Errorf("rank %d gives %+v and then %+v; want a probe of %v", rank, early, due, want)
		}
	}
	if c.nodes[0].AwaitsCoordinator() || !c.nodes[1].AwaitsCoordinator() || c.nodes[2].AwaitsCoordinator() {
		t.Error("rank 1, and no other, is to be waiting for a coordinator")
	}
}

func TestRanksGetTheAddressesOfTheirMachineAndTheirOwnOffers(t *testing.T) {
	c := newCluster(t, 5)
	c.start(false, running, 0, 1, 2, 3, 4)
	c.run()
	peers := c.ranks[3].peers
	if !slices.Equal(slices.Sorted(maps.Keys(peers.Addresses)), []int{3, 4}) || len(peers.Offers) != 1 || !slices.Equal(peers.Offers[2], []byte{2}) {
		t.Errorf("rank 3 gets %+v", peers)
	}
}
