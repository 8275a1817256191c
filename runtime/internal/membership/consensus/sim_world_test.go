package consensus

import (
	"container/heap"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// habits are what stays the same throughout a run.
type habits struct {
	Resend, Patience, Latency time.Duration

	Lossy     bool // a cut loses the vote's messages instead of holding them
	Unordered bool // they overtake each other, and some come twice
	Severs    bool // giving up on a remote rank may end the link to it for good
	Asks      bool // a later epoch in a report is fetched with Ask
	Broadcast bool // a call's result needs no contributions
	Lingers   bool // a doomed rank stays, and answers the vote but no beat
}

// world is the virtual time, network and processes of one run.
type world struct {
	habits
	history
	rand  *rand.Rand
	trace io.Writer

	now    time.Duration
	agenda agenda
	serial int
	steps  int // messages delivered

	adversary *adversary // carries the messages, unless it is nil

	ranks   []*process
	links   [][]link      // by sender and receiver
	calls   uint64        // how many each rank is to make
	changed time.Duration // when a fault last began or ended
	patient bool          // no heartbeat runs
}

// link is one direction between two ranks. Only those between hosts fail.
type link struct {
	cut, severed bool
	resets       int
	busy         time.Duration // until its last message arrives
	held         []func()
}

type event struct {
	at     time.Duration
	serial int
	do     func()
}

type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *agenda) Push(e any) { *a = append(*a, e.(*event)) }
func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

func newWorld(seed int, trace io.Writer) *world {
	const ms = time.Millisecond
	w := &world{rand: rand.New(rand.NewPCG(uint64(seed), 0)), trace: trace}
	w.habits = habits{
		Resend:   pick(w, 20*ms, 250*ms),
		Patience: pick(w, 2*time.Second, 5*time.Second, 30*time.Second),
		Latency:  pick(w, ms/10, ms, 10*ms),
		Lossy:    w.oneIn(2), Unordered: w.oneIn(3), Severs: w.oneIn(2), Asks: w.oneIn(2), Broadcast: w.oneIn(3),
		Lingers: w.oneIn(2),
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

// boot starts the ranks, and returns at some step of their first calls.
func (w *world) boot(hosts []int) {
	w.start(hosts)
	w.runSteps(w.rand.IntN(9*len(hosts)), w.Patience)
}

// start gives a rank on each of hosts its first calls to make.
func (w *world) start(hosts []int) {
	w.logf("hosts %v", hosts)
	w.memberships = [][]int{allBut(len(hosts), nil).ranks(true)}
	for rank, host := range hosts {
		w.links = append(w.links, make([]link, len(hosts)))
		w.ranks = append(w.ranks, newProcess(w, rank, host, len(hosts)))
	}
	w.moreCalls(3)
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.agenda, &event{w.now + d, w.serial, do})
}

func (w *world) run(d time.Duration) { w.runSteps(math.MaxInt32, d) }

// runSteps goes on until so many messages have been delivered, for at most d.
func (w *world) runSteps(steps int, d time.Duration) {
	end := w.now + d
	for steps += w.steps; w.steps < steps; {
		if len(w.agenda) == 0 || w.agenda[0].at > end {
			w.now = end
			return
		}
		e := heap.Pop(&w.agenda).(*event)
		w.now = e.at
		e.do()
		if w.serial > 3000*len(w.ranks)*len(w.ranks) {
			w.failf("a storm of %d messages and timers", w.serial)
		}
	}
}

// send carries a message of the vote, or for kind 0 one of a call, which is never lost on a link that comes back.
func (w *world) send(from, to *process, kind Kind, deliver func()) {
	l := &w.links[from.rank][to.rank]
	resets, lossy := l.resets, kind != 0
	var arrive func()
	arrive = func() {
		switch {
		case l.severed, lossy && (l.resets != resets || l.cut && w.Lossy):
		case l.cut:
			l.held = append(l.held, arrive)
		default:
			to.do(func() {
				w.steps++
				deliver()
			})
		}
	}
	if a := w.adversary; a != nil {
		a.parcels = append(a.parcels, parcel{from.rank, to.rank, kind, arrive})
		return
	}
	delay := w.upTo(w.Latency + from.lag + to.lag)
	if !lossy || !w.Unordered {
		l.busy = max(l.busy, w.now+delay)
		delay = l.busy - w.now
	} else if w.oneIn(10) {
		w.after(w.upTo(w.Patience), arrive)
	}
	w.after(delay, arrive)
}

// talk reports whether each of two ranks would answer the other's vote now.
func (w *world) talk(p, q *process) bool {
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
	mend := func(l *link) {
		for _, arrive := range l.held {
			w.after(0, arrive)
		}
		l.cut, l.held = false, nil
	}
	w.eachLink(a, b, mend)
	w.eachLink(b, a, mend)
}

// reset loses what is on its way between a and b.
func (w *world) reset(a, b []int) {
	w.fault("reset %v and %v", a, b)
	w.eachLink(a, b, func(l *link) { l.resets++ })
	w.eachLink(b, a, func(l *link) { l.resets++ })
}

// sever ends a link for good, if the run has that habit.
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
			p.state = dead
		}
	}
}

func (w *world) all() []int { return w.memberships[0] }

func (w *world) others(ranks ...int) []int { return allBut(len(w.ranks), ranks).ranks(true) }

// some returns n different ranks below size, in ascending order.
func (w *world) some(n, size int) []int { return slices.Sorted(slices.Values(w.rand.Perm(size)[:n])) }

// spread places ranks on hosts at random. Those of apart share none with the rest.
func (w *world) spread(size int, apart ...int) []int {
	hosts, count := make([]int, size), pick(w, 1, 2, 3, size)
	for rank := range hosts {
		if hosts[rank] = w.rand.IntN(count); slices.Contains(apart, rank) {
			hosts[rank] += count
		}
	}
	return hosts
}
