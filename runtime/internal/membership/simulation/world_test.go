package simulation

import (
	"container/heap"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// options stay the same throughout a run.
type options struct {
	Resend, Timeout, Latency time.Duration

	Lossy      bool // a cut loses votes and heartbeats instead of holding them
	Unordered  bool // those overtake each other, and some come twice
	Severs     bool // giving up on a remote rank may end the link to it for good
	Fetches    bool // a later epoch in a message of a round is fetched
	Broadcast  bool // a call's result needs no contributions
	StaysAlive bool // a rank that cannot go on does not exit, and answers votes but no heartbeat
	Shrinks    bool // recovery is off, and the program calls Shrink after each failure
}

// world is the virtual time, network and processes of one run.
type world struct {
	options
	history
	rand    *rand.Rand
	trace   io.Writer
	planted plantedFault

	now        time.Duration
	eventQueue eventQueue
	serial     int
	steps      int // how many messages other than heartbeats have been delivered

	adversary *adversary // carries the messages, unless it is nil

	ranks     []*process
	links     [][]link          // by sender and receiver
	calls     uint64            // how many calls each rank is to make
	rollbacks map[uint64]uint64 // by view, the calls that count as made when a Shrink gives it
	changed   time.Duration     // when a fault last began or ended
}

// link is one direction between two ranks. Only those between hosts fail.
type link struct {
	cut, severed bool
	resets       int
	busy         time.Duration // when its last message arrives
	held         []func()

	// undelivered has the control messages from number delivered on. Those that have not arrived are nil.
	undelivered []func()
	delivered   int
}

// class says how the network treats a message. Each kind of consensus message is a class of its own.
type class uint8

const (
	dataClass      class = 0
	controlClass         = class(consensus.KindFetch) + 1
	heartbeatClass       = controlClass + 1
	hangUpClass          = heartbeatClass + 1 // a socket that closes
	classes              = hangUpClass + 1
)

// isReliable reports whether messages of the class arrive exactly once, unless their link never comes back.
func (c class) isReliable() bool { return c == dataClass || c == controlClass }

type event struct {
	at     time.Duration
	serial int
	do     func()
}

type eventQueue []*event

func (a eventQueue) Len() int      { return len(a) }
func (a eventQueue) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a eventQueue) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *eventQueue) Push(e any) { *a = append(*a, e.(*event)) }
func (a *eventQueue) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

func newWorld(seed int, trace io.Writer) *world {
	const ms = time.Millisecond
	w := &world{rand: rand.New(rand.NewPCG(uint64(seed), 0)), trace: trace}
	w.rollbacks, w.reports = map[uint64]uint64{}, map[uint64][]reconfig.CallState{}
	w.options = options{
		Resend:  pick(w, 20*ms, 250*ms),
		Timeout: pick(w, 2*time.Second, 5*time.Second, 30*time.Second),
		Latency: pick(w, ms/10, ms, 10*ms),
		Lossy:   w.oneIn(2), Unordered: w.oneIn(3), Severs: w.oneIn(2), Fetches: w.oneIn(2), Broadcast: w.oneIn(3),
		StaysAlive: w.oneIn(2), Shrinks: w.oneIn(4),
	}
	return w
}

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

func (w *world) oneIn(n int) bool          { return w.rand.IntN(n) == 0 }
func (w *world) between(low, high int) int { return low + w.rand.IntN(high-low+1) }

func (w *world) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(w.rand.Int64N(int64(d)))
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

// period is the time between heartbeats.
func (w *world) period() time.Duration { return w.Timeout / beatsPerTimeout }

// setHeartbeats sets the timeout of every detector. Zero turns the heartbeats off.
func (w *world) setHeartbeats(timeout time.Duration) {
	for _, p := range w.ranks {
		p.setHeartbeat(timeout)
	}
}

// startAndRun starts the ranks, and returns at some step of their first round or first calls.
func (w *world) startAndRun(hosts []int) {
	w.start(hosts)
	w.runSteps(w.rand.IntN(20*len(hosts)), w.Timeout)
}

// start gives a rank on each of hosts its first calls to make.
func (w *world) start(hosts []int) {
	w.logf("hosts %v", hosts)
	w.memberships = [][]int{allBut(len(hosts))}
	for rank := range hosts {
		w.links = append(w.links, make([]link, len(hosts)))
		w.ranks = append(w.ranks, newProcess(w, rank, hosts))
	}
	for _, p := range w.ranks {
		p.startProgram()
	}
	w.setHeartbeats(w.Timeout)
	w.moreCalls(3)
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.eventQueue, &event{w.now + d, w.serial, do})
}

func (w *world) run(d time.Duration) { w.runSteps(math.MaxInt32, d) }

// runSteps goes on until so many messages have been delivered, for at most d.
func (w *world) runSteps(steps int, d time.Duration) {
	end := w.now + d
	last := w.steps + steps
	for w.steps < last {
		if len(w.eventQueue) == 0 || w.eventQueue[0].at > end {
			w.now = end
			return
		}
		e := heap.Pop(&w.eventQueue).(*event)
		w.now = e.at
		e.do()
		if w.serial > 3000*len(w.ranks)*len(w.ranks) {
			w.failf("a storm of %d messages and timers", w.serial)
		}
	}
}

// send carries a message, and calls deliver in the receiving process.
func (w *world) send(from, to *process, c class, deliver func()) {
	l := &w.links[from.rank][to.rank]
	resets, lossy := l.resets, !c.isReliable()
	var arrive func()
	arrive = func() {
		switch {
		case l.severed, lossy && (l.resets != resets || l.cut && w.Lossy):
		case l.cut:
			l.held = append(l.held, arrive)
		default:
			to.do(func() {
				if c != heartbeatClass {
					w.steps++
				}
				to.detector.NoteSignOfLife(w.now, from.rank)
				deliver()
			})
		}
	}
	if a := w.adversary; a != nil {
		a.packets = append(a.packets, packet{from.rank, to.rank, c, arrive})
		return
	}
	delay := w.upTo(w.Latency + from.lag + to.lag)
	if !lossy || !w.Unordered {
		l.busy = max(l.busy, w.now+delay)
		delay = l.busy - w.now
	} else if w.oneIn(10) {
		w.after(w.upTo(w.Timeout), arrive)
	}
	w.after(delay, arrive)
}

// canTalk reports whether each of two ranks would answer the other's vote now.
func (w *world) canTalk(p, q *process) bool {
	there, back := &w.links[p.rank][q.rank], &w.links[q.rank][p.rank]
	return p.state == running && q.state == running && !there.cut && !back.cut && !there.severed
}

// fault notes that a fault begins or ends.
func (w *world) fault(format string, args ...any) {
	w.changed = max(w.changed, w.now)
	w.logf("! "+format, args...)
}

// eachLink visits the links that can fail, from some ranks to others.
func (w *world) eachLink(from, to []int, visit func(*link)) {
	for _, a := range from {
		for _, b := range to {
			if w.ranks[a].host != w.ranks[b].host {
				visit(&w.links[a][b])
			}
		}
	}
}

// cut stops messages in one direction.
func (w *world) cut(from, to []int) {
	w.fault("cut %v to %v", from, to)
	w.eachLink(from, to, func(l *link) { l.cut = true })
}

func (w *world) partition(a, b []int) {
	w.cut(a, b)
	w.cut(b, a)
}

// heal ends the cuts between a and b, both ways.
func (w *world) heal(a, b []int) {
	w.fault("heal %v and %v", a, b)
	restore := func(l *link) {
		for _, arrive := range l.held {
			w.after(0, arrive)
		}
		l.cut, l.held = false, nil
	}
	w.eachLink(a, b, restore)
	w.eachLink(b, a, restore)
}

// reset loses what is on its way between a and b.
func (w *world) reset(a, b []int) {
	w.fault("reset %v and %v", a, b)
	w.eachLink(a, b, func(l *link) { l.resets++ })
	w.eachLink(b, a, func(l *link) { l.resets++ })
}

// sever ends a link for good, if the run has that option.
func (w *world) sever(p, q *process) {
	if w.Severs && p.host != q.host {
		w.links[p.rank][q.rank].severed, w.links[q.rank][p.rank].severed = true, true
	}
}

// killHost ends a host's processes with no sign to anybody.
func (w *world) killHost(host int) {
	w.fault("host %d dies", host)
	for _, p := range w.ranks {
		if p.host == host {
			p.state, p.hostDead = dead, true
		}
	}
}

func (w *world) all() []int { return w.memberships[0] }

func (w *world) others(ranks ...int) []int { return allBut(len(w.ranks), ranks...) }

// allBut returns the ranks below size, less those of out.
func allBut(size int, out ...int) (ranks []int) {
	for rank := range size {
		if !slices.Contains(out, rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// some returns n different ranks below size, in ascending order.
func (w *world) some(n, size int) []int { return slices.Sorted(slices.Values(w.rand.Perm(size)[:n])) }

// spread places ranks on hosts at random. The ranks in apart share no host with the rest.
func (w *world) spread(size int, apart ...int) []int {
	hosts, count := make([]int, size), pick(w, 1, 2, 3, size)
	for rank := range hosts {
		hosts[rank] = w.rand.IntN(count)
		if slices.Contains(apart, rank) {
			hosts[rank] += count
		}
	}
	return hosts
}
