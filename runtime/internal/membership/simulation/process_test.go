package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/detector"
)

const beatsPerTimeout = 4

var retries = []time.Duration{time.Second, 2 * time.Second}

type state uint8

const (
	running state = iota
	stopped
	dead
)

// process is one rank: the three state machines, and a model of the driver that connects them.
type process struct {
	program
	w          *world
	rank, host int
	detector   *detector.Detector
	vote       *consensus.Node

	state    state
	inbox    []func()      // what has arrived while it was stopped
	lag      time.Duration // added to the latency of its messages
	dying    bool          // it exits in the middle of its next sending
	hostDead bool          // not even its kernel answers
	lastVote uint64        // the last vote that it recorded

	voteTimer, detectorTimer timer
	judging                  bool // the detector's goroutine is waiting for dials

	// status is the rank's, which the detector can also end. voteStatus is the last that consensus gave.
	status, voteStatus consensus.Status
	epoch              uint64 // the last that it has acted on

	// These are by rank.
	lost      []bool          // this rank has given up on it
	fenced    []bool          // it was lost while it might still be running, so only its votes are heard
	evicted   []bool          // it has been voted out
	suspected []bool          // this rank suspects it
	proven    []time.Duration // when this rank saw it exit, or 0
}

func newProcess(w *world, rank int, hosts []int) *process {
	size := len(hosts)
	p := &process{
		w: w, rank: rank, host: hosts[rank],
		vote: consensus.New(consensus.Config{Self: rank, Size: size, Resend: w.Resend, Timeout: w.Timeout, Retries: retries}),
		lost: make([]bool, size), fenced: make([]bool, size), evicted: make([]bool, size), suspected: make([]bool, size),
		proven: make([]time.Duration, size),
	}
	p.detector = detector.New(detector.Config{Self: rank, Machines: hosts, IndirectProbes: 2, Path: func(peer int) detector.Path {
		if hosts[peer] == p.host {
			return detector.Local
		}
		return detector.Connected
	}})
	return p
}

// do runs f as soon as the process can.
func (p *process) do(f func()) {
	switch p.state {
	case running:
		f()
	case stopped:
		p.inbox = append(p.inbox, f)
	}
}

func (p *process) later(d time.Duration, f func()) { p.w.after(d, func() { p.do(f) }) }

// soon runs f after about one message's latency.
func (p *process) soon(f func()) { p.later(p.w.upTo(p.w.Latency), f) }

// timer is the time at which a state machine has asked to be advanced, or 0.
type timer = time.Duration

// setTimer has f run a little after wake, unless the timer is set again before.
func (p *process) setTimer(t *timer, wake time.Duration, f func()) {
	w := p.w
	if wake != 0 && wake <= w.now {
		w.failf("rank %d asks to be woken in the past, at %v", p.rank, wake)
	}
	if wake != *t && wake != 0 {
		p.later(wake-w.now+w.upTo(w.Latency), func() {
			if *t == wake {
				f()
			}
		})
	}
	*t = wake
}

func (p *process) goesOn() bool { return p.state != dead && p.status == consensus.Member }

// sendSome calls send for each of n messages. A dying process sends only some of them, and then exits.
func (p *process) sendSome(n int, send func(i int)) {
	for i := range n {
		if !p.dying || p.w.oneIn(2) {
			send(i)
		}
	}
	if p.dying && n > 0 {
		p.exit()
	}
}

// advanceVote carries out what follows from an input to consensus.
func (p *process) advanceVote() {
	w := p.w
	out := p.vote.Advance(w.now)
	if p.dying && len(out.Send) > 0 && w.oneIn(4) {
		p.exit() // before the vote is recorded
		return
	}
	if out.Vote != 0 {
		p.lastVote = out.Vote
	}
	for _, e := range out.Send {
		w.checkSent(p, e)
	}
	w.checkNode(p)
	p.sendSome(len(out.Send), func(i int) { p.sendVote(out.Send[i]) })
	if p.state == dead {
		return
	}
	p.setTimer(&p.voteTimer, out.Wake, p.advanceVote)
	p.voteStatus = p.vote.Status()
	if p.voteStatus != consensus.Member {
		p.leaveJob(p.voteStatus)
	}
	last := p.epoch
	p.epoch = p.vote.Epoch()
	if p.epoch != last && p.voteStatus == consensus.Member {
		p.enterEpoch()
	}
}

func (p *process) sendVote(e consensus.Envelope) {
	w, to := p.w, p.w.ranks[e.To]
	w.send(p, to, class(e.Message.Kind), func() {
		if w.trace != nil {
			w.logf("%d to %d: %s", p.rank, to.rank, describe(e.Message))
		}
		w.noteArrival(p, e.Message)
		to.vote.Step(p.rank, e.Message)
		to.advanceVote()
	})
}

func (p *process) requestVote() {
	p.vote.RequestVote()
	p.advanceVote()
}

func (p *process) enterEpoch() {
	w := p.w
	w.logf("%d enters epoch %d of %v", p.rank, p.epoch, p.vote.Members())
	for _, rank := range w.others(p.vote.Members()...) {
		p.evicted[rank] = true
		p.detector.Uncount(rank)
		p.lose(rank, true)
		w.after(2*w.Latency, func() { w.sever(p, w.ranks[rank]) })
	}
	p.soon(p.notice)
}

// lose gives up on a rank.
func (p *process) lose(rank int, fence bool) {
	if !p.lost[rank] {
		p.lost[rank], p.fenced[rank] = true, fence
		p.detector.Lose(rank)
		p.soon(p.advanceDetector)
		p.soon(p.notice)
	}
}

// leaveJob ends the rank's calls for good. Its program may exit some time after the error.
func (p *process) leaveJob(status consensus.Status) {
	w := p.w
	if p.status != consensus.Member {
		return
	}
	w.logf("%d cannot go on: %s", p.rank, statusNames[status])
	p.status = status
	p.detector.Stop()
	if status == consensus.NoQuorum {
		w.checkGivingUp(p)
	}
	if !w.StaysAlive {
		p.later(w.upTo(pick(w, w.Latency, w.Timeout)), p.exit)
	}
}

func (p *process) suspect(rank int) {
	p.w.logf("%d suspects %d", p.rank, rank)
	p.suspected[rank] = true
	p.lose(rank, true)
	if p.w.oneIn(2) {
		p.w.sever(p, p.w.ranks[rank])
	}
	p.vote.Suspect(rank)
	p.requestVote()
}

// setHeartbeat sets the detector's timeout. Zero turns the heartbeat off.
func (p *process) setHeartbeat(timeout time.Duration) {
	p.detector.SetTiming(detector.Timing{Timeout: timeout, Period: p.w.period()})
	p.later(p.w.upTo(p.w.period()), p.advanceDetector)
}

func (p *process) advanceDetector() {
	if p.judging {
		return
	}
	now := p.w.now
	out := p.detector.Advance(now)
	p.sendHeartbeats(out.Send)
	for _, rank := range out.Dial {
		p.dial(rank, func() { p.detector.DialAnswered(p.w.now, rank, now) })
	}
	p.setTimer(&p.detectorTimer, out.Wake, p.advanceDetector)
	p.judge(now, out.Overdue)
}

func (p *process) sendHeartbeats(send []detector.Envelope) {
	for _, e := range send {
		to := p.w.ranks[e.To]
		p.w.send(p, to, heartbeatClass, func() {
			if !to.fenced[p.rank] {
				to.sendHeartbeats(to.detector.Step(p.w.now, p.rank, e.Message))
			}
		})
	}
}

// judge acts on the verdict on each overdue rank in turn.
func (p *process) judge(now time.Duration, overdue []int) {
	for i, rank := range overdue {
		since := now - p.w.Timeout/2
		switch verdict, _ := p.detector.Judge(now, rank); {
		case verdict == detector.Wait || p.state == dead:
		case verdict == detector.SilentUnlessIsolated && p.detector.Isolated(since):
			p.checkIsolation(since, func() {
				p.suspect(rank)
				p.judge(now, overdue[i+1:])
			})
			return
		default:
			p.suspect(rank)
		}
	}
}

// checkIsolation dials other machines. It ends the rank if none answers, and otherwise calls proceed.
func (p *process) checkIsolation(since time.Duration, proceed func()) {
	p.judging = true
	for _, rank := range p.detector.IsolationProbes(since) {
		p.dial(rank, func() {})
	}
	p.later(p.w.period(), func() {
		p.judging = false
		if p.detector.Isolated(since) {
			p.leaveJob(consensus.NoQuorum)
		} else {
			proceed()
		}
		p.soon(p.advanceDetector)
	})
}

// dial tries a rank on a new connection, and calls answered if the rank would acknowledge a heartbeat.
// Its machine gives a sign of life even if its process is stopped or has exited, unless the whole machine is cut off.
func (p *process) dial(rank int, answered func()) {
	w, q := p.w, p.w.ranks[rank]
	reachable := func(r *process) bool {
		return r.host == q.host && !r.hostDead && !w.links[p.rank][r.rank].cut && !w.links[r.rank][p.rank].cut
	}
	if slices.ContainsFunc(w.ranks, reachable) {
		p.soon(func() { p.detector.NoteSignOfLife(w.now, rank) })
	}
	if !reachable(q) {
		return
	}
	q.later(w.upTo(w.Latency+p.lag+q.lag), func() {
		switch {
		case w.links[rank][p.rank].cut:
		case q.evicted[p.rank]:
			p.soon(func() { p.leaveJob(consensus.Evicted) })
		case q.status == consensus.Member && !q.lost[p.rank]:
			p.soon(answered)
		}
	})
}

// exit ends the process. Its local peers get proof, and others may see a socket close.
func (p *process) exit() {
	w := p.w
	if p.state == dead {
		return
	}
	w.fault("%d exits with vote %d", p.rank, p.lastVote)
	p.state = dead
	for _, q := range w.ranks {
		switch {
		case q.host == p.host:
			q.later(w.upTo(w.Latency+q.lag), func() {
				w.logf("%d sees the exit of %d", q.rank, p.rank)
				q.proven[p.rank] = w.now
				q.lose(p.rank, false)
				q.detector.Uncount(p.rank)
				q.vote.Exited(p.rank, p.lastVote)
				q.advanceVote()
			})
		case w.oneIn(min(len(w.ranks), 8)):
			w.send(p, q, hangUpClass, func() { q.suspect(p.rank) })
		}
	}
}

func (p *process) stop() {
	if p.state == running {
		p.w.fault("%d stops", p.rank)
		p.state = stopped
	}
}

// resume lets the process find its timers and messages, in any order.
func (p *process) resume() {
	if p.state != stopped {
		return
	}
	p.w.fault("%d resumes", p.rank)
	p.state = running
	for _, f := range p.inbox {
		p.soon(f)
	}
	p.inbox = nil
}

var (
	statusNames = []string{consensus.Member: "member", consensus.Evicted: "evicted", consensus.NoQuorum: "no quorum"}
	kindNames   = []string{
		consensus.KindRequest: "request", consensus.KindRequestAgain: "request again", consensus.KindBusy: "busy",
		consensus.KindPrepare: "prepare", consensus.KindPromise: "promise", consensus.KindAccept: "accept",
		consensus.KindAccepted: "accepted", consensus.KindRefuse: "refuse", consensus.KindDecided: "decided", consensus.KindFetch: "fetch",
	}
)

func describe(m consensus.Message) string {
	s := fmt.Sprintf("%s, epoch %d without %v", kindNames[m.Kind], m.Epoch, m.Out)
	if m.Ballot.Round > 0 {
		s += fmt.Sprintf(", ballot %v", m.Ballot)
	}
	if m.Prior.Round > 0 {
		s += fmt.Sprintf(", prior %v", m.Prior)
	}
	if m.Kind == consensus.KindAccept || m.Prior.Round > 0 {
		s += fmt.Sprintf(", value %v", m.Value)
	}
	if len(m.Exits)+len(m.Suspicions) > 0 {
		s += fmt.Sprintf(", exits %v, suspicions %v", m.Exits, m.Suspicions)
	}
	return s
}
