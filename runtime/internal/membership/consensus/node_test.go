package consensus

import (
	"encoding/json"
	"slices"
	"testing"
	"time"
)

const (
	resend  = 10 * time.Millisecond
	timeout = time.Second
)

func config(self, size int) Config {
	return Config{Self: self, Size: size, Resend: resend, Timeout: timeout, Retries: []time.Duration{100 * time.Millisecond, 200 * time.Millisecond}}
}

// cluster joins nodes by instant, ordered links that carry JSON. Its time passes
// only when a timer is needed.
type cluster struct {
	t     *testing.T
	nodes []*Node
	wake  []time.Duration
	down  set
	cut   func(from, to int) bool
	queue []packet
	now   time.Duration
	sent  int
}

type packet struct {
	from int
	Envelope
}

func newCluster(t *testing.T, size int) *cluster {
	b := &cluster{t: t, wake: make([]time.Duration, size), down: make(set, size), cut: func(int, int) bool { return false }}
	for rank := range size {
		b.nodes = append(b.nodes, New(config(rank, size)))
	}
	return b
}

func (b *cluster) advance(rank int) {
	output := b.nodes[rank].Advance(b.now)
	b.wake[rank] = output.Wake
	for _, e := range output.Send {
		b.sent++
		b.queue = append(b.queue, packet{rank, e})
	}
}

func (b *cluster) kill(ranks ...int) {
	for _, dead := range ranks {
		b.down[dead] = true
	}
	for _, dead := range ranks {
		for _, rank := range b.down.ranks(false) {
			b.nodes[rank].Exited(dead, b.nodes[dead].recorded)
			b.nodes[rank].RequestVote()
			b.advance(rank)
		}
	}
}

func (b *cluster) suspect(rank int, suspects ...int) {
	for _, other := range suspects {
		b.nodes[rank].Suspect(other)
	}
	b.nodes[rank].RequestVote()
	b.advance(rank)
}

func (b *cluster) deliver() {
	l := b.queue[0]
	b.queue = b.queue[1:]
	if b.down[l.To] || b.cut(l.from, l.To) {
		return
	}
	var m Message
	data, err := json.Marshal(l.Message)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		b.t.Fatal(err)
	}
	b.nodes[l.To].Step(l.from, m)
	b.advance(l.To)
}

// run goes on until nothing is left to do before limit.
func (b *cluster) run(limit time.Duration) {
	for {
		for len(b.queue) > 0 {
			b.deliver()
		}
		next := none
		for rank, wake := range b.wake {
			if !b.down[rank] && wake != 0 && wake <= limit && (next == none || wake < b.wake[next]) {
				next = rank
			}
		}
		if next == none {
			return
		}
		b.now = max(b.now, b.wake[next])
		b.advance(next)
	}
}

// expect checks that members go on in epoch, with no timer left.
func (b *cluster) expect(epoch uint64, members ...int) {
	b.t.Helper()
	for _, rank := range members {
		n := b.nodes[rank]
		if n.Status() != Member || n.Epoch() != epoch || !slices.Equal(n.Members(), members) || b.wake[rank] != 0 {
			b.t.Fatalf("at %v rank %d has status %d, epoch %d, members %v and wake %v; want epoch %d of %v",
				b.now, rank, n.Status(), n.Epoch(), n.Members(), b.wake[rank], epoch, members)
		}
	}
}

func (b *cluster) expectStatus(status Status, ranks ...int) {
	b.t.Helper()
	for _, rank := range ranks {
		if got := b.nodes[rank].Status(); got != status {
			b.t.Errorf("at %v rank %d has status %d, want %d", b.now, rank, got, status)
		}
	}
}

func TestExitsTakeOneEpochAndNoTimer(t *testing.T) {
	for _, c := range []struct {
		size int
		dead []int
	}{{2, []int{0}}, {2, []int{1}}, {8, []int{0}}, {8, []int{5}}, {8, []int{0, 1}}, {5, []int{0, 1, 2, 3}}, {128, []int{0}}, {128, []int{3, 77}}} {
		b := newCluster(t, c.size)
		b.kill(c.dead...)
		b.run(0)
		b.expect(1, b.down.ranks(false)...)
		if b.sent > (5+len(c.dead))*c.size {
			t.Errorf("%v: %d messages", c, b.sent)
		}
	}
}

func TestStoppedRanksCostNoWaitAndLearnOfTheirEviction(t *testing.T) {
	for _, stopped := range [][]int{{0}, {4}, {0, 1}} {
		b := newCluster(t, 5)
		for _, rank := range stopped {
			b.down[rank] = true
		}
		b.suspect(3, stopped...)
		b.run(0)
		b.expect(1, b.down.ranks(false)...)
		b.down[stopped[0]] = false
		b.suspect(stopped[0], 2)
		b.run(time.Minute)
		b.expectStatus(Evicted, stopped[0])
	}
}

func TestPartitionLeavesOneSide(t *testing.T) {
	for _, c := range []struct{ winners, losers []int }{{[]int{2, 3, 4}, []int{0, 1}}, {[]int{0, 3}, []int{1, 2}}, {[]int{0}, []int{1}}} {
		b := newCluster(t, len(c.winners)+len(c.losers))
		b.cut = func(from, to int) bool { return slices.Contains(c.losers, from) != slices.Contains(c.losers, to) }
		b.suspect(c.winners[0], c.losers[0])
		b.suspect(c.losers[0], c.winners[0])
		b.run(2 * timeout)
		b.expect(1, c.winners...)
		b.expectStatus(NoQuorum, c.losers...)
	}
}

func TestCutThatHealsBeforeTheLastTryCostsNobody(t *testing.T) {
	b := newCluster(t, 3)
	b.down[2], b.cut = true, func(int, int) bool { return true }
	b.suspect(0, 2)
	b.run(timeout + 200*time.Millisecond)
	b.cut = func(int, int) bool { return false }
	b.run(time.Minute)
	b.expect(1, 0, 1)
}

func TestRankThatGaveUpIsLeftOut(t *testing.T) {
	b := newCluster(t, 5)
	b.down[4], b.cut = true, func(int, int) bool { return true }
	b.suspect(3, 4)
	b.run(time.Minute)
	b.expectStatus(NoQuorum, 3)
	b.cut = func(int, int) bool { return false }
	b.suspect(0, 4)
	b.run(2 * time.Minute)
	b.expect(1, 0, 1, 2)
}

func TestStoppedLeaderTakesNobodyForSilent(t *testing.T) {
	b := newCluster(t, 5)
	b.kill(4)
	for b.queue[0].from != 3 || b.queue[0].Message.Kind != KindPromise {
		b.deliver()
	}
	b.now += 10 * timeout
	b.advance(0)
	b.run(time.Minute)
	b.expect(1, 0, 1, 2, 3)
}

func TestFetchBringsALaterEpoch(t *testing.T) {
	b := newCluster(t, 3)
	b.down[2] = true
	b.suspect(0, 2)
	b.run(0)
	b.down[2] = false
	b.nodes[2].Fetch(1)
	b.advance(2)
	b.run(time.Minute)
	b.expectStatus(Evicted, 2)
}

func TestMalformedMessagesAreIgnored(t *testing.T) {
	for _, m := range []Message{
		{Epoch: 1, Out: []int{2}},
		{Kind: KindFetch + 1, Epoch: 1, Out: []int{2}},
		{Kind: KindDecided, Epoch: 1, Out: []int{3}},
		{Kind: KindDecided, Epoch: 1, Out: []int{-1}},
		{Kind: KindDecided, Epoch: 1, Out: []int{2, 2}},
		{Kind: KindDecided, Epoch: 1, Out: []int{0, 1, 2}},
		{Kind: KindDecided, Epoch: 1 << 63, Out: []int{2}},
		{Kind: KindPrepare, Ballot: Ballot{0, 1}},
		{Kind: KindPrepare, Ballot: Ballot{1, 2}},
		{Kind: KindAccept, Ballot: Ballot{1, 1}, Value: []int{7}},
		{Kind: KindRequest, Exits: []Exit{{Rank: 9}, {Rank: 0}}, Suspicions: []Suspicion{{-1, 1}, {1, 3}}},
	} {
		n := New(config(0, 3))
		n.Step(1, m)
		if out := n.Advance(0); n.Epoch() != 0 || out.Vote != 0 || len(out.Send) > 0 || out.Wake != 0 {
			t.Errorf("%+v gives epoch %d and %+v", m, n.Epoch(), out)
		}
	}
}

func TestLeaderProposesTheLatestAcceptedValue(t *testing.T) {
	older, newer := Message{Prior: Ballot{1, 3}, Value: []int{4}}, Message{Prior: Ballot{1, 4}, Value: []int{3}}
	for _, promises := range [][]Message{{older, newer}, {newer, older}} {
		n := New(config(0, 5))
		n.Step(1, Message{Kind: KindRefuse, Ballot: newer.Prior})
		n.Suspect(4)
		n.RequestVote()
		ballot := n.Advance(0).Send[0].Message.Ballot
		for i, m := range promises {
			m.Kind, m.Ballot = KindPromise, ballot
			n.Step(1+i, m)
		}
		if m := n.Advance(0).Send[0].Message; m.Kind != KindAccept || !slices.Equal(m.Value, newer.Value) {
			t.Errorf("after %+v it sends %+v", promises, m)
		}
	}
}
