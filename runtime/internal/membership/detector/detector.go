package detector

import (
	"slices"
	"time"
)

// Config describes one rank's Detector.
type Config struct {
	Self int
	// Machines has a number for each rank, which is the same for ranks that share a network stack.
	Machines []int
	// Path returns the state of the control connection to a peer. It must not call the Detector.
	Path func(peer int) Path
	// IndirectProbes is how many other ranks are asked to try a silent peer.
	IndirectProbes int
}

// Path is the state of the control connection to a peer.
type Path uint8

// The states of a path.
const (
	Local        Path = iota // the peer is local, and the connection is never replaced
	Connected                // the peer is remote, and no connection is being made
	Connecting               // there has never been a connection
	Reconnecting             // the last connection has broken, and another is being made
)

// Timing is how fast a Detector works.
type Timing struct {
	// Timeout is how long a peer may stay silent. Zero turns the heartbeat off.
	Timeout time.Duration
	// Period is the time between two heartbeats.
	Period time.Duration
	// Adaptive adds a multiple of each peer's round trip to its timeout.
	Adaptive bool
}

// Kind says what a Message is for.
type Kind uint8

// The kinds of message.
const (
	Ping Kind = iota + 1
	Ack
	IndirectPing // asks the receiver to ping Target
	IndirectAck  // says that Target has answered the sender
)

// Message is what Detectors exchange.
type Message struct {
	Kind Kind `json:"kind"`
	// Sent is when a Ping was sent, by its sender's clock. The Ack returns it.
	Sent   time.Duration `json:"sent,omitempty"`
	Target int           `json:"target,omitempty"`
}

// Envelope is a message and its addressee.
type Envelope struct {
	To      int
	Message Message
}

// Output is what the caller of Advance must do.
type Output struct {
	Send []Envelope
	// Dial lists silent peers to try on a new connection. Each answer goes to DialAnswered.
	Dial []int
	// Overdue lists the peers to pass to Judge.
	Overdue []int
	// Wake is when to call Advance again. Zero means never.
	Wake time.Duration
}

// Detector is one rank's failure detector. It is not safe for concurrent use.
type Detector struct {
	cfg     Config
	timing  Timing
	peers   []peer // by rank
	stopped bool

	restart        bool          // the timeout has changed since the last Advance
	wake           time.Duration // the last Output.Wake
	lastBeat       time.Duration
	heardElsewhere time.Duration // when another machine last gave a sign of life
}

// peer is what a Detector knows of a rank.
type peer struct {
	lost      bool     // this rank has given up on it
	uncounted bool     // it has been evicted, or is proven to have exited
	monitor   *monitor // nil unless it is monitored
	askers    []int    // the ranks whose indirect probes wait for its next Ack
}

// monitor is the state of the heartbeats to one peer.
type monitor struct {
	once  bool          // the peer is monitored only until it answers
	heard time.Duration // when it last answered

	// silent says that a heartbeat is unanswered, and since is when the first such went out. Silence counts
	// from then and not from heard, because an outage may have begun at any time after the last answer.
	silent bool
	since  time.Duration
	// extension is the time that has been added to the timeout during this silence.
	extension time.Duration
	// lastTry says that the timeout has run out, and that a new connection has been tried since.
	lastTry bool

	answeredOthers time.Duration // when an indirect probe last found the peer alive
	trip, jitter   time.Duration // its round trip, smoothed as TCP does
}

// New returns a Detector whose heartbeat is off.
func New(cfg Config) *Detector { return &Detector{cfg: cfg, peers: make([]peer, len(cfg.Machines))} }

// SetTiming takes effect at the next Advance. A new timeout restarts every silence, because the
// heartbeats so far may have been too rare for it.
func (d *Detector) SetTiming(t Timing) {
	d.restart = d.restart || t.Timeout != d.timing.Timeout
	d.timing = t
}

// Lose says that this rank has given up on a peer. The next Advance monitors another in its place.
func (d *Detector) Lose(rank int) { d.peers[rank].lost = true }

// Stop says that this rank cannot go on. It stops answering heartbeats, because the ranks that
// still count it as a member would otherwise wait for it.
func (d *Detector) Stop() { d.stopped = true }

// Probe monitors a peer until its next answer. It is for a peer that this rank has long been waiting for.
func (d *Detector) Probe(now time.Duration, rank int) {
	if p := &d.peers[rank]; p.monitor == nil && rank != d.cfg.Self {
		p.monitor = &monitor{heard: now, once: true}
	}
}

// Responds reports whether a probed peer has lately answered this rank or an indirect probe.
func (d *Detector) Responds(now time.Duration, rank int) bool {
	m := d.peers[rank].monitor
	return m == nil || !m.silent || now-m.since < d.timing.Timeout/2 || d.answersOthers(now, m)
}

func (d *Detector) answersOthers(now time.Duration, m *monitor) bool {
	return m.answeredOthers > m.since && m.answeredOthers > now-d.timing.Timeout/2
}

// Silences returns the time since each monitored peer last answered.
func (d *Detector) Silences(now time.Duration) map[int]time.Duration {
	silences := map[int]time.Duration{}
	for rank, p := range d.peers {
		if p.monitor != nil {
			silences[rank] = now - p.monitor.heard
		}
	}
	return silences
}

// Step takes in a message, and returns those to send at once. It ignores a malformed one.
func (d *Detector) Step(now time.Duration, from int, m Message) []Envelope {
	if m.Target < 0 || m.Target >= len(d.peers) {
		return nil
	}
	target := &d.peers[m.Target]
	switch {
	case m.Kind == Ping && !d.stopped:
		return []Envelope{{from, Message{Kind: Ack, Sent: m.Sent}}}
	case m.Kind == Ack:
		return d.onAck(now, from, now-m.Sent)
	case m.Kind == IndirectPing && m.Target != d.cfg.Self:
		if !slices.Contains(target.askers, from) {
			target.askers = append(target.askers, from)
		}
		return []Envelope{{m.Target, Message{Kind: Ping, Sent: now}}}
	case m.Kind == IndirectAck && target.monitor != nil:
		target.monitor.answeredOthers = now
	}
	return nil
}

func (d *Detector) onAck(now time.Duration, from int, trip time.Duration) (send []Envelope) {
	p := &d.peers[from]
	if m := p.monitor; m != nil {
		deviation := trip - m.trip
		m.trip += deviation / 8
		m.jitter += (deviation.Abs() - m.jitter) / 4
	}
	p.endSilence(now)
	for _, asker := range p.askers {
		send = append(send, Envelope{asker, Message{Kind: IndirectAck, Target: from}})
	}
	p.askers = nil
	return send
}

// DialAnswered says that a peer has answered on a new connection, which was dialled at began. It reports whether the
// control connection has been silent since then. If so it is broken or backing off, and the caller must replace it.
func (d *Detector) DialAnswered(now time.Duration, rank int, began time.Duration) (replace bool) {
	p := &d.peers[rank]
	replace = p.monitor != nil && p.monitor.heard < began
	p.endSilence(now)
	return replace
}

func (p *peer) endSilence(now time.Duration) {
	switch m := p.monitor; {
	case m == nil:
	case m.once:
		p.monitor = nil
	default:
		m.heard, m.silent, m.extension, m.lastTry = now, false, 0, false
	}
}

// Advance does what is due at now, which must not decrease. Call it at Output.Wake, and after SetTiming and Lose.
func (d *Detector) Advance(now time.Duration) (out Output) {
	// Silence proves nothing for the time in which this rank was not listening.
	notListening := max(now-d.wake, 0)
	beat := now >= d.lastBeat+d.timing.Period
	if d.restart {
		d.restart, notListening, beat = false, now, true
	}
	if d.timing.Timeout == 0 {
		return out
	}
	if beat {
		d.lastBeat = now
	}
	out.Wake = d.lastBeat + d.timing.Period

	helpers := d.chooseMonitored(now)
	var doubted []int
	for rank := range d.peers {
		m := d.peers[rank].monitor
		if m == nil {
			continue
		}
		m.heard = min(m.heard+notListening, now)
		m.since = min(m.since+notListening, now)
		if beat {
			out.Send = append(out.Send, Envelope{rank, Message{Kind: Ping, Sent: now}})
		}
		if beat && !m.silent {
			m.silent, m.since = true, now
		}
		if m.silent && d.checkSilence(now, rank, beat, &out) {
			doubted = append(doubted, rank)
		}
	}
	if beat {
		out.Send = append(out.Send, d.probeIndirectly(doubted, helpers)...)
	}
	d.wake = out.Wake
	return out
}

// chooseMonitored brings the set of monitored peers up to date. It returns all peers that are not lost,
// with the regularly monitored ones first, since those are known to answer.
func (d *Detector) chooseMonitored(now time.Duration) []int {
	var regular, others []int
	for distance := 1; distance < len(d.peers); distance++ {
		rank := (d.cfg.Self + distance) % len(d.peers)
		p := &d.peers[rank]
		place := len(regular) + len(others) + 1
		switch {
		case p.lost || d.stopped:
			p.monitor = nil
		case place&(place-1) == 0:
			regular = append(regular, rank)
			d.Probe(now, rank)
			p.monitor.once = false
		default:
			others = append(others, rank)
			if p.monitor != nil && !p.monitor.once {
				p.monitor = nil
			}
		}
	}
	return append(regular, others...)
}

// checkSilence adds to out what is due for a silent peer. It reports whether other ranks should try the peer.
func (d *Detector) checkSilence(now time.Duration, rank int, beat bool, out *Output) (doubted bool) {
	m, path, timeout := d.peers[rank].monitor, d.cfg.Path(rank), d.timing.Timeout
	silence, limit := now-m.since, timeout+m.extension
	if d.timing.Adaptive {
		limit += min(8*(m.trip+4*m.jitter), 7*timeout)
	}
	if path == Connecting {
		// A rank that is isolated should learn that from the peers that it has been connected to.
		limit += timeout / 2
	}
	// TCP backs off for up to twice as long as an outage, so only a new connection shows that one has ended.
	switch {
	case silence >= limit && path != Local && !m.lastTry:
		m.lastTry = true
		m.extension += d.timing.Period
		limit += d.timing.Period
		out.Dial = append(out.Dial, rank)
	case silence >= limit:
		out.Overdue = append(out.Overdue, rank)
		return false
	case silence >= timeout/4 && path != Local && beat:
		out.Dial = append(out.Dial, rank)
	}
	out.Wake = min(out.Wake, max(m.since+limit, now+1))
	return silence >= timeout/2
}

// probeIndirectly asks the first few helpers that are not in doubt themselves to try the doubted peers.
func (d *Detector) probeIndirectly(doubted, helpers []int) (send []Envelope) {
	helpers = slices.DeleteFunc(helpers, func(rank int) bool { return slices.Contains(doubted, rank) })
	for _, helper := range helpers[:min(len(helpers), d.cfg.IndirectProbes)] {
		for _, rank := range doubted {
			send = append(send, Envelope{helper, Message{Kind: IndirectPing, Target: rank}})
		}
	}
	return send
}
