package membership

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// watch is the heartbeat. A rank pings the members 1, 2, 4... places on, so that
// each is watched by a few, some of them on other hosts. Their listeners answer,
// whatever their programs are doing.
type watch struct {
	session *Session
	origin  time.Time
	nudged  chan struct{}

	mu     sync.Mutex
	wards  map[int]*ward // by peer
	askers map[int][]int // by peer, those who want to know if it answers
	// heardElsewhere is when another machine last gave a sign of life.
	heardElsewhere atomic.Int64
}

// ward is a peer that is being watched. Times count from the watch's origin.
type ward struct {
	heard, vouched time.Duration
	// asked is when the first unanswered beat was sent, or 0. Silence counts from
	// then, since an outage may have begun at any time after the last answer.
	asked   time.Duration
	excused time.Duration // since it was heard
	// lastTry says that the limit has passed, and that a new connection has been tried since.
	lastTry bool
	// once marks a peer that is watched only until it answers.
	once         bool
	trip, jitter time.Duration // smoothed, as TCP does
}

func (w *watch) now() time.Duration { return time.Since(w.origin) + 1 }

func (w *watch) nudge() {
	select {
	case w.nudged <- struct{}{}:
	default:
	}
}

// probe tries the path to a peer that a call has long been waiting for.
func (w *watch) probe(peer int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wards[peer] == nil && peer != w.session.rank {
		w.wards[peer] = &ward{heard: w.now(), once: true}
	}
}

// answers reports whether a peer that has been probed has lately answered this rank or a witness.
func (w *watch) answers(peer int) bool {
	node, _ := w.session.pace()
	w.mu.Lock()
	defer w.mu.Unlock()
	ward, now := w.wards[peer], w.now()
	return ward == nil || ward.asked == 0 || now-ward.asked < node/2 || ward.isVouchedFor(now, node)
}

func (w *ward) isVouchedFor(now, node time.Duration) bool {
	return w.vouched > w.asked && w.vouched > now-node/2
}

// noteAnswer needs w.mu.
func (w *watch) noteAnswer(peer int) {
	ward := w.wards[peer]
	switch {
	case ward == nil:
	case ward.once:
		delete(w.wards, peer)
	default:
		ward.heard, ward.asked, ward.excused, ward.lastTry = w.now(), 0, 0, false
	}
}

// hear takes the notices of the heartbeat.
func (w *watch) hear(peer int, n *notice) {
	s := w.session
	switch {
	case n.Beat != 0:
		// A doomed rank falls silent, or those who still count it would wait for it.
		if !s.isDoomed() {
			s.tell([]int{peer}, notice{Echo: n.Beat})
		}
	case n.Echo != 0:
		w.mu.Lock()
		if ward := w.wards[peer]; ward != nil {
			miss := w.now() - n.Echo - ward.trip
			ward.trip, ward.jitter = ward.trip+miss/8, ward.jitter+(miss.Abs()-ward.jitter)/4
		}
		w.noteAnswer(peer)
		askers := w.askers[peer]
		delete(w.askers, peer)
		w.mu.Unlock()
		s.tell(askers, notice{Alive: &peer})
	case n.Try != nil && *n.Try >= 0 && *n.Try < s.mesh.Size() && *n.Try != s.rank:
		w.mu.Lock()
		if !slices.Contains(w.askers[*n.Try], peer) {
			w.askers[*n.Try] = append(w.askers[*n.Try], peer)
		}
		w.mu.Unlock()
		s.reach(*n.Try).post(notice{Beat: w.now()})
	case n.Alive != nil:
		w.mu.Lock()
		defer w.mu.Unlock()
		if ward := w.wards[*n.Alive]; ward != nil {
			ward.vouched = w.now()
		}
	}
}

// pace returns the shortest node limit of all groups, or 0, and the time between beats.
func (s *Session) pace() (node, period time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	period = time.Hour
	for _, g := range s.groups {
		l := g.Limits()
		if period = min(period, l.Heartbeat); l.Node > 0 && (node == 0 || l.Node < node) {
			node = l.Node
		}
	}
	return node, max(min(period, node/4), time.Millisecond)
}

func (w *watch) run() {
	s := w.session
	timer := time.NewTimer(0)
	defer timer.Stop()
	var due, beaten, last time.Duration
	for {
		select {
		case <-s.running.Done():
			return
		case <-timer.C:
		case <-w.nudged:
		}
		node, period := s.pace()
		now := w.now()
		// Silence proves nothing if this rank was not listening, or had been asking less often.
		deaf := max(now-due, 0)
		if node != last {
			s.ballot.setPatience(node)
			deaf, last = now, node
		}
		if due = now + time.Hour; node > 0 {
			beat := now >= beaten+period || deaf == now
			if beat {
				beaten = now
			}
			due = min(w.round(now, deaf, node, period, beat), beaten+period)
		}
		timer.Reset(due - w.now())
	}
}

// round pings if beat is set, judges those that are overdue, and returns when the next may be.
func (w *watch) round(now, deaf, node, period time.Duration, beat bool) (due time.Duration) {
	s := w.session
	wanted, others := s.wards()
	var pinged, redialled, doubted, overdue []int
	due = now + node

	w.mu.Lock()
	for _, peer := range wanted {
		if w.wards[peer] == nil {
			w.wards[peer] = &ward{heard: now}
		}
		w.wards[peer].once = false
	}
	for peer, ward := range w.wards {
		if !slices.Contains(wanted, peer) && (!ward.once || !slices.Contains(others, peer)) {
			delete(w.wards, peer)
			continue
		}
		ward.heard = min(ward.heard+deaf, now)
		pinged = append(pinged, peer)
		if ward.asked != 0 {
			ward.asked = min(ward.asked+deaf, now)
		} else if beat {
			ward.asked = now
		} else {
			continue
		}
		silent, limit := now-ward.asked, node+ward.excused
		if s.settings.Load().Adaptive {
			limit += min(8*(ward.trip+4*ward.jitter), 7*node)
		}
		remote := s.mesh.IsRemote(peer)
		if s.mesh.NeverConnected(peer) {
			limit += node / 2 // so that a rank that is cut off learns it from the other peers first
		}
		// TCP backs off for up to twice as long as an outage, so only a new connection shows that one has ended.
		switch {
		case silent >= limit && remote && !ward.lastTry:
			ward.lastTry, ward.excused, limit = true, ward.excused+period, limit+period
			redialled = append(redialled, peer)
		case silent >= limit:
			overdue = append(overdue, peer)
			continue
		case silent >= node/4 && remote && beat:
			redialled = append(redialled, peer)
		}
		due = min(due, ward.asked+limit)
		if silent >= node/2 {
			doubted = append(doubted, peer)
		}
	}
	w.mu.Unlock()

	for i := 0; beat && i < len(pinged); i++ {
		s.reach(pinged[i]).post(notice{Beat: now})
	}
	for _, peer := range redialled {
		s.mesh.Go(func() { w.tryAnew(peer, 2*period) })
	}
	if beat && len(doubted) > 0 {
		// Ranks that are known to answer make the best witnesses.
		witnesses := slices.DeleteFunc(slices.Concat(wanted, others), func(peer int) bool { return slices.Contains(doubted, peer) })
		for _, witness := range slices.Compact(witnesses[:min(len(witnesses), int(tuning.IndirectProbes.Value()))]) {
			for _, peer := range doubted {
				s.reach(witness).post(notice{Try: &peer})
			}
		}
	}
	for _, peer := range overdue {
		w.judge(peer, now, node)
	}
	return due
}

// tryAnew replaces the control connection to a silent peer, if the peer answers on a new one.
func (w *watch) tryAnew(peer int, limit time.Duration) {
	began := w.now()
	if !w.session.mesh.Probe(peer, limit) {
		return
	}
	w.mu.Lock()
	ward := w.wards[peer]
	silent := ward != nil && ward.heard < began
	w.noteAnswer(peer)
	w.mu.Unlock()
	if silent {
		w.session.mesh.Reconnect(peer, errSilentPath)
	}
}

// judge accuses a silent peer, unless the program would rather wait or this rank is the one that is cut off.
func (w *watch) judge(peer int, now, node time.Duration) {
	s := w.session
	w.mu.Lock()
	ward := w.wards[peer]
	if ward == nil || ward.asked == 0 {
		w.mu.Unlock()
		return
	}
	silent, vouched := now-ward.asked, ward.isVouchedFor(now, node)
	w.mu.Unlock()

	tooLong := silence(fmt.Sprintf("has been silent for %v, the node limit of %s", node, param.Timeout))
	// A dial to a peer that answers others gives up by itself, and says what it has tried.
	dialling := vouched && s.mesh.IsDialling(peer)
	switch {
	case s.isDoomed():
	case dialling, s.consult(Timeout{Limit: NodeLimit, Ranks: []int{peer}, Waited: silent}) == KeepWaiting:
		w.mu.Lock()
		ward.excused += node
		w.mu.Unlock()
	case vouched:
		s.accuse(peer, silence(fmt.Sprintf("is cut off from one rank, though it answers others, for longer than the node limit of %s", param.Timeout)))
	case s.mesh.NeverConnected(peer):
		// It may have closed long ago, with no connection to say so on. Only a call that needs it asks for a vote.
		s.lose(peer, tooLong)
		s.testify(peer, nil)
	case s.isElsewhere(peer) && !s.machineHasQuorum() && s.isCutOff(now-node/2):
		s.doomCutOff()
	default:
		s.accuse(peer, tooLong)
	}
}

// wards returns the peers to watch, and all the others that have not gone, starting after this rank.
func (s *Session) wards() (wanted, others []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := 1; d < len(s.gone) && s.fate == nil; d++ {
		if peer := (s.rank + d) % len(s.gone); s.gone[peer] == nil {
			others = append(others, peer)
		}
	}
	for d := 1; d <= len(others); d *= 2 {
		wanted = append(wanted, others[d-1])
	}
	return wanted, others
}
