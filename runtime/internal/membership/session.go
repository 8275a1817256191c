package membership

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/detector"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/status"
)

// Settings are a session's. They never change, and the functions are called on any goroutine with no lock held.
type Settings struct {
	Recovery bool
	Adaptive bool     // the node timeout grows with each peer's round trip
	Hosts    []string // the name of each rank's host, by world rank

	OnTimeout func(Timeout) Action // may be nil
	Warn      func(string)         // may be nil
	// Waiting describes the calls that this rank's program is waiting for, and its unreceived messages. It may be nil.
	Waiting func() []status.Comm
	End     func() // may be nil; it is called once the last group has closed
}

// message is what sessions exchange. One field is set.
type message struct {
	Heartbeat *detector.Message  `json:"heartbeat,omitempty"`
	Vote      *consensus.Message `json:"vote,omitempty"`
	Round     *reconfig.Message  `json:"round,omitempty"`
	Group     *groupMessage      `json:"group,omitempty"`
	Ping      *ping              `json:"ping,omitempty"`
	Pong      *pong              `json:"pong,omitempty"`
	Goodbye   *goodbye           `json:"goodbye,omitempty"`
	Evicted   bool               `json:"evicted,omitempty"` // the receiver has been voted out
}

// silence is the reason for giving up on a peer that may still be running. It is worded to follow the peer's name.
type silence string

func (s silence) Error() string { return string(s) }

const errEvicted = silence("was evicted by the other ranks")

func isSilence(cause error) bool { return errors.As(cause, new(silence)) }

// worldID is the ID of the group of all ranks.
const worldID = 0

// Session is one rank's part in one init. It ends with its last group. Its methods are safe from any goroutine.
type Session struct {
	rank       int
	mesh       *control.Mesh
	topic      *control.Topic
	transports transport.Transports
	settings   atomic.Pointer[Settings]
	origin     time.Time // from which the state machines' time counts

	heartbeat    heartbeat
	voter        voter
	pinger       pinger
	closeNotices closeNotices

	mu         sync.Mutex
	groups     map[uint64]*Group  // by ID
	rounds     map[uint64]*rounds // by reconfig.Config.Comm
	membership reconfig.Membership
	causes     []error   // why each lost peer was given up on
	exclusion  exclusion // why this rank cannot go on, or nil
	// changed is closed and replaced whenever a peer is lost or evicted, or has sent a pong or news of a group or a round.
	changed chan struct{}
}

// Start takes over a mesh and its transports, and returns the group of all ranks, which has yet to be reserved and attached.
// The transports have been started, and the mesh has not. One of them must reach this rank itself, and keep vote and status pages.
func Start(mesh *control.Mesh, transports transport.Transports) *Group {
	size := mesh.Size()
	s := &Session{
		rank: mesh.Rank(), mesh: mesh, transports: transports, origin: time.Now(),
		groups: map[uint64]*Group{}, rounds: map[uint64]*rounds{},
		membership: reconfig.Membership{Evicted: make([]bool, size), Lost: make([]bool, size)},
		causes:     make([]error, size), changed: make(chan struct{}),
	}
	s.topic = mesh.Register("membership", meshEvents{&s.heartbeat})
	s.settings.Store(&Settings{})
	s.heartbeat.init(s)
	s.voter.init(s)
	s.closeNotices.session = s
	s.pinger = pinger{session: s, latest: map[int]*pong{}}
	g := s.open(groupConfig{id: worldID, comm: worldID, worldRanks: allRanks(size)})
	mesh.Start(meshEvents{&s.heartbeat})
	return g
}

// Configure starts the heartbeat. It is called once, after init and before any call.
func (s *Session) Configure(settings Settings) {
	s.settings.Store(&settings)
	s.mesh.EndInit()
	if s.mesh.Size() > 1 {
		s.mesh.Go(s.heartbeat.run)
	}
}

func (s *Session) now() time.Duration { return time.Since(s.origin) }

// shortestTiming returns the shortest node timeout of all groups, or 0 if none has one, with its setter
// and the shortest heartbeat period.
func (s *Session) shortestTiming() (shortest Timing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shortest.Heartbeat = time.Hour
	for _, g := range s.groups {
		t := g.Timeouts.Timing()
		shortest.Heartbeat = min(shortest.Heartbeat, t.Heartbeat)
		if t.Node > 0 && (shortest.Node == 0 || t.Node < shortest.Node) {
			shortest.Node, shortest.NodeSetter = t.Node, t.NodeSetter
		}
	}
	return shortest
}

// Heartbeat returns the shortest heartbeat period that any group asks for.
func (s *Session) Heartbeat() time.Duration {
	period := s.shortestTiming().Heartbeat
	return period
}

// Heard returns the time since each monitored peer last answered.
func (s *Session) Heard() (silences map[int]time.Duration) {
	s.heartbeat.do(func(d *detector.Detector, now time.Duration) { silences = d.Silences(now) })
	return silences
}

// Lost says why this rank has given up on each lost peer.
func (s *Session) Lost() map[int]string {
	lost := map[int]string{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for peer, cause := range s.causes {
		if isSilence(cause) {
			lost[peer] = cause.Error()
		} else if cause != nil {
			lost[peer] = "has exited or closed"
		}
	}
	return lost
}

// causeOfLoss returns why this rank has given up on a peer, or nil.
func (s *Session) causeOfLoss(peer int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.causes[peer]
}

func (s *Session) isExcluded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exclusion != nil
}

// nextChange returns the channel that the next signalChange closes.
func (s *Session) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// signalChange needs s.mu.
func (s *Session) signalChange() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// tell sends m to those of the peers that are connected, without waiting for them.
func (s *Session) tell(m message, peers ...int) { s.topic.PostToConnected(peers, m) }

// flush gives messages a moment to reach the kernel, except those to the given peers.
func (s *Session) flush(skip ...int) { s.mesh.Flush(s.pinger.stretch(control.FlushTime), skip...) }

// receive takes a peer's message, on the goroutine that reads its connection.
func (s *Session) receive(peer int, m message) {
	switch {
	case m.Vote != nil:
		s.voter.do(func(n *consensus.Node) { n.Step(peer, *m.Vote) })
	case m.Evicted:
		s.exclude(evicted)
	case isSilence(s.causeOfLoss(peer)):
		// The peer is fenced, so only its votes count.
	case m.Heartbeat != nil:
		s.heartbeat.receive(peer, *m.Heartbeat)
	case m.Round != nil:
		s.receiveRound(peer, *m.Round)
	case m.Group != nil:
		s.receiveGroup(peer, m.Group)
	case m.Ping != nil:
		s.pinger.answer(peer, *m.Ping)
	case m.Pong != nil:
		s.pinger.receive(peer, m.Pong)
	case m.Goodbye != nil && s.mesh.IsRemote(peer):
		s.mesh.Disconnect(peer)
		s.lose(peer, io.EOF)
		s.voter.receiveGoodbye(peer, m.Goodbye)
	}
}

func (s *Session) receiveGroup(peer int, m *groupMessage) {
	s.mu.Lock()
	g := s.groups[m.ID]
	s.mu.Unlock()
	switch {
	case m.Query != 0 && g == nil:
		// A peer cannot know of a group before this rank has opened it, so the group has been closed.
		s.closeNotices.flush() // Its notice also has this rank's last calls.
		s.tell(message{Group: &groupMessage{ID: m.ID, Closed: true}}, peer)
		return
	case m.Query != 0:
		g.Status.answer(peer, m.Query)
		return
	case m.Drain && g != nil:
		g.drain(peer)
		return
	case m.Failed != nil && g != nil:
		g.announcer.relay(m)
	}
	s.mu.Lock()
	if g = s.groups[m.ID]; g != nil {
		g.receive(peer, m)
	}
	s.signalChange()
	s.mu.Unlock()
	if m.Closed {
		s.transports.PeerClosed(peer, m.ID)
	}
}

func (s *Session) receiveRound(peer int, m reconfig.Message) {
	s.mu.Lock()
	behind := m.Epoch > s.membership.Epoch
	if r := s.rounds[m.Comm]; r != nil {
		r.node.Step(peer, m)
		r.interruptView(s.membership)
	} else {
		s.sendRound(reconfig.Refuse(peer, m))
	}
	s.signalChange()
	s.mu.Unlock()
	if behind {
		s.voter.do(func(n *consensus.Node) { n.Fetch(peer) })
	}
}

func (s *Session) sendRound(send []reconfig.Envelope) {
	for _, e := range send {
		if e.IfConnected {
			s.tell(message{Round: &e.Message}, e.To)
		} else {
			s.topic.Post(e.To, message{Round: &e.Message})
		}
	}
}

// lose gives up on a peer in all groups. A peer that may still be running is also fenced.
func (s *Session) lose(peer int, cause error) {
	s.mu.Lock()
	if s.causes[peer] != nil {
		s.mu.Unlock()
		return
	}
	s.causes[peer], s.membership.Lost[peer] = cause, true
	for _, g := range s.groups {
		g.lose(peer, cause)
	}
	s.signalChange()
	s.mu.Unlock()
	// The groups know why before the transports end any link.
	if isSilence(cause) {
		s.mesh.Fence(peer)
		s.transports.PeerGone(peer, transport.Fenced)
	} else {
		s.transports.PeerGone(peer, transport.Disconnected)
	}
	s.heartbeat.lose(peer)
}

// suspect gives up on a peer that may still be running, and has the members vote.
func (s *Session) suspect(peer int, why silence) {
	s.lose(peer, why)
	s.voter.do(func(n *consensus.Node) {
		n.Suspect(peer)
		n.RequestVote()
	})
}

// enterEpoch drops the peers that a new membership leaves out. It needs the voter's lock.
func (s *Session) enterEpoch(epoch uint64, members []int) {
	var dropped []int
	s.mu.Lock()
	for peer, wasEvicted := range s.membership.Evicted {
		if _, member := slices.BinarySearch(members, peer); !member && !wasEvicted {
			dropped = append(dropped, peer)
			s.membership.Evicted[peer] = true
			s.mesh.Evict(peer)
		}
	}
	s.membership.Epoch = epoch
	s.mu.Unlock()
	for _, peer := range dropped {
		s.heartbeat.uncount(peer)
		s.lose(peer, errEvicted)
		s.tell(message{Evicted: true}, peer)
		s.mesh.Disconnect(peer)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signalChange()
}

// exclude fails all this rank's groups, including those that it opens later, and tells nobody.
func (s *Session) exclude(why exclusion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exclusion != nil {
		return
	}
	s.exclusion = why
	s.heartbeat.stop()
	for _, g := range s.groups {
		g.FailLocally(s.exclusion(g))
	}
	s.signalChange()
}

// open makes a group, which hears its members' messages from then on.
func (s *Session) open(config groupConfig) *Group {
	g := newGroup(s, config)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[g.id] = g
	g.Views.join(config.comm)
	for _, peer := range g.memberWorldRanks {
		if cause := s.causes[peer]; cause != nil {
			g.lose(peer, cause)
		}
	}
	if s.exclusion != nil {
		g.FailLocally(s.exclusion(g))
	}
	return g
}

// drop closes a group's endpoints and forgets it. The session ends with its last group.
func (s *Session) drop(g *Group) {
	g.Endpoints.all.Close()
	s.mu.Lock()
	delete(s.groups, g.id)
	g.Views.leave()
	last := len(s.groups) == 0
	timingStays := s.anyGroupHas(g.Timeouts.Timing())
	s.mu.Unlock()
	if last {
		s.close()
	} else if !timingStays {
		s.heartbeat.wake()
	}
}

// anyGroupHas needs s.mu.
func (s *Session) anyGroupHas(timing Timing) bool {
	for _, g := range s.groups {
		if g.Timeouts.Timing() == timing {
			return true
		}
	}
	return false
}

func (s *Session) close() {
	settings := s.settings.Load()
	if settings.End != nil {
		defer settings.End()
	}
	s.closeNotices.flush()
	remote := slices.DeleteFunc(allRanks(s.mesh.Size()), func(peer int) bool { return !s.mesh.IsRemote(peer) })
	s.tell(message{Goodbye: s.voter.close(settings.Recovery)}, remote...)
	s.flush()
	s.mesh.Close()
	s.transports.Close()
}

// meshEvents is a session as its mesh sees it. With the exported methods of the heartbeat, it implements
// control.Monitor and control.Handler.
type meshEvents struct{ *heartbeat }

func (e meshEvents) Receive(received control.Message) {
	var m message
	received.Discard()
	if received.Decode(&m) {
		e.session.receive(received.From, m)
	}
}

func (e meshEvents) Disconnected(peer int, cause error, exited <-chan struct{}) {
	s := e.session
	if errors.Is(cause, control.ErrEvicted) {
		cause = errEvicted
	}
	s.lose(peer, cause)
	if s.mesh.IsRemote(peer) {
		s.voter.suspect(peer)
	} else if s.voter.awaitExit(peer, exited) {
		s.transports.PeerGone(peer, transport.Terminated)
	}
}

func (e meshEvents) Failed(code errcode.Code, why string) {
	e.session.exclude(func(g *Group) *fault.Error { return fault.New(code, "rank %d %s", g.rank, why).Blaming(g.rank) })
}

func (e meshEvents) Connected(peer int) {
	e.session.topic.Post(peer, message{Ping: &ping{Sent: e.session.now(), First: true}})
}

func (e meshEvents) Evicted()       { e.session.exclude(evicted) }
func (e meshEvents) IsActive() bool { return !e.session.isExcluded() }
