package membership

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Muster is one rank's wish for the next group of a lineage. It uses only the control path.
//
// Which peers are dead is the vote's to decide. A muster needs every other that
// has not closed the lineage, so two can never go on apart.
type Muster struct {
	// Shrink asks for a group whose ranks are renumbered, and otherwise for a team, whose ranks keep their numbers.
	Shrink   bool
	Standing consensus.Standing
	// Prepare is called once it is known who takes part, again if that changes. It returns the argument for Group.Reserve.
	Prepare func(peers []int) (maxLocal int, err error)
}

// Mustered is what a muster gives.
type Mustered struct {
	Group      *Group // attached
	Generation uint64
	Complete   uint64 // as consensus.Outcome has it
}

var errAgain = errors.New("the muster must begin again")

// mustering is one attempt.
type mustering struct {
	Muster
	*Session
	base    *Group
	lineage *lineage
	ctx     context.Context
	peers   []int // that were left at the start
	attempt uint64
	awaited []int // peers
}

// Muster returns once all that are left of g's lineage have called it. An error
// that a later muster could not mend is the same on all of them.
func (g *Group) Muster(ctx context.Context, wish Muster) (Mustered, error) {
	defer func() {
		g.session.mu.Lock()
		defer g.session.mu.Unlock()
		g.lineage.awaited = nil
	}()
	for {
		m := mustering{Muster: wish, Session: g.session, base: g, lineage: g.lineage, ctx: ctx}
		if done, err := m.run(); err != errAgain { //nolint:errorlint // it is never wrapped
			return done, err
		}
	}
}

// await waits until done, which runs under the session's lock, or until the attempt is over.
func (m *mustering) await(done func() bool) error {
	for {
		m.mu.Lock()
		stirred := m.stirred
		peers, doubt := m.left(m.lineage)
		var err error
		switch {
		case m.fate != nil:
			err = m.base.doomed(*m.fate)
		case done():
			m.mu.Unlock()
			return nil
		case !m.Shrink && m.base.AsyncError() != nil:
			err = m.base.AsyncError()
		case m.peers != nil && (peers[0] != m.peers[0] || peers[0] == m.rank && (!slices.Equal(peers, m.peers) || m.anySaid(m.peers, plea))):
			err = errAgain
		}
		m.lineage.awaited = slices.Clone(m.awaited)
		m.mu.Unlock()
		if err != nil {
			return err
		}
		if doubt {
			m.ballot.do((*consensus.Node).Want)
		}
		select {
		case <-stirred:
		case <-m.base.troubled:
			if m.Shrink && !awaitEither(m.ctx, stirred) {
				return m.gaveUp()
			}
		case <-m.ctx.Done():
			return m.gaveUp()
		}
	}
}

// anySaid reports whether a word of that kind names this attempt, which its sender has then left. It needs the session's lock.
func (m *mustering) anySaid(peers []int, kind wordKind) bool {
	return slices.ContainsFunc(peers, func(peer int) bool {
		w := m.lineage.inbox[slot{peer, kind}]
		return w != nil && w.Attempt == m.attempt
	})
}

func (m *mustering) gaveUp() error {
	if m.peers != nil && m.peers[0] != m.rank && timedOut(m.ctx) {
		if others := m.askMarshal(); len(others) > 0 {
			m.awaited = others
		}
	}
	var late []int
	for _, peer := range m.awaited {
		if rank := m.base.rankOf(peer); rank >= 0 {
			late = append(late, rank)
		}
	}
	return m.base.Interrupted(m.ctx, Blame{Ranks: late, What: "had not answered"})
}

// askMarshal returns the other peers that the marshal is waiting for, if it answers.
func (m *mustering) askMarshal() (peers []int) {
	inbox := slot{m.peers[0], excuse}
	take := func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		w := m.lineage.inbox[inbox]
		if delete(m.lineage.inbox, inbox); w != nil {
			peers = w.Absent
		}
		return w != nil
	}
	take() // the answer to an earlier query, which came too late
	peers = nil
	m.send(m.peers[0], word{Kind: query})
	await(m.pings.stretch(answerGrace), take)
	return slices.DeleteFunc(peers, func(peer int) bool { return peer == m.rank })
}

func (m *mustering) send(peer int, w word) {
	m.mu.Lock()
	w.Lineage, w.Shrink, w.Attempt, w.Epoch = m.lineage.id, m.Shrink, m.attempt, m.epoch
	if peer == m.rank {
		m.lineage.put(peer, &w)
	}
	m.mu.Unlock()
	if peer != m.rank {
		m.reach(peer).post(notice{Word: &w})
	}
}

// collect is the marshal's wait for a word of each member.
func (m *mustering) collect(kind wordKind) (words []*word, err error) {
	m.awaited = slices.Clone(m.peers)
	err = m.await(func() bool {
		m.awaited = slices.DeleteFunc(m.awaited, func(peer int) bool {
			w := m.lineage.inbox[slot{peer, kind}]
			if w == nil || w.Attempt != m.attempt {
				return false
			}
			words = append(words, w)
			delete(m.lineage.inbox, slot{peer, kind})
			return true
		})
		return len(m.awaited) == 0
	})
	return words, err
}

// expect is a member's wait for the marshal's next word. A new summons ends it.
func (m *mustering) expect(kind wordKind) (w *word, err error) {
	m.awaited = m.peers[:1]
	inbox, again := slot{m.peers[0], kind}, false
	err = m.await(func() bool {
		if w = m.lineage.inbox[inbox]; w != nil && w.Shrink == m.Shrink && (kind == summons || w.Attempt == m.attempt) {
			delete(m.lineage.inbox, inbox)
			return true
		}
		next := m.lineage.inbox[slot{m.peers[0], summons}]
		again = next != nil && next.Shrink == m.Shrink
		return again
	})
	if again {
		err = errAgain
	}
	return w, err
}

func (m *mustering) run() (done Mustered, err error) {
	var generation uint64
	var summoned bool
	err = m.await(func() bool {
		peers, doubt := m.left(m.lineage)
		if m.awaited = slices.DeleteFunc(slices.Clone(peers), func(peer int) bool { return m.gone[peer] == nil }); doubt {
			return false
		}
		m.peers, generation = peers, m.lineage.generation
		if m.attempt = m.lineage.entered; peers[0] == m.rank {
			m.lineage.attempts++
			m.attempt = m.lineage.attempts<<20 | uint64(m.rank)
		}
		summoned = m.lineage.inbox[slot{peers[0], summons}] != nil
		return true
	})
	if err != nil {
		return done, err
	}
	marshal := m.peers[0] == m.rank
	if marshal {
		for _, peer := range m.peers {
			m.send(peer, word{Kind: summons})
		}
	} else if !summoned || m.Shrink {
		m.send(m.peers[0], word{Kind: plea, Generation: generation})
	}
	w, err := m.expect(summons)
	if err != nil {
		return done, err
	}
	m.mu.Lock()
	m.attempt, m.lineage.entered = w.Attempt, w.Attempt
	m.mu.Unlock()
	m.send(m.peers[0], word{Kind: entry, Generation: generation, Standing: &m.Standing})
	if marshal {
		err = m.callRoll()
	}
	if err == nil {
		w, err = m.expect(roll)
	}
	if err != nil {
		return done, err
	}
	if w.Failed != nil {
		return done, w.Failed
	}
	g, err := m.build(w, marshal)
	return Mustered{g, w.Generation, w.Complete}, err
}

func (m *mustering) callRoll() error {
	entries, err := m.collect(entry)
	if err != nil {
		return err
	}
	r := word{Kind: roll, Absent: slices.DeleteFunc(slices.Clone(m.lineage.peers), func(peer int) bool { return slices.Contains(m.peers, peer) })}
	var standings []consensus.Standing
	for _, e := range entries {
		if r.Generation = max(r.Generation, e.Generation+1); e.Standing != nil {
			standings = append(standings, *e.Standing)
		}
	}
	var consistent bool
	if r.Complete, consistent = consensus.Outcome(standings); !consistent {
		r.Failed = fault.New(errcode.InconsistentData, "the survivors do not agree on their last call or its result")
	}
	for _, peer := range m.peers {
		m.send(peer, r)
	}
	return nil
}

// build opens the group of a roll, and attaches it once every member has its segment.
func (m *mustering) build(r *word, marshal bool) (_ *Group, err error) {
	l := m.lineage
	peers := slices.DeleteFunc(slices.Clone(l.peers), func(peer int) bool { return slices.Contains(r.Absent, peer) })
	m.mu.Lock()
	l.generation = r.Generation
	m.mu.Unlock()
	g := m.base.successor(plan.Digest(plan.Digest(l.id, r.Generation), m.attempt), peers, m.Shrink)
	defer func() {
		if err != nil && m.Shrink {
			// Other members may have finished, and must shrink again.
			m.tell(g.audience, notice{Word: &word{Lineage: l.id, Kind: retreat, Shrink: true, Attempt: m.attempt}})
			_ = g.Fail(g.unfinished())
		}
		if err != nil {
			g.Close()
		}
	}()

	own := word{Kind: stake}
	maxLocal, shortage := m.Prepare(peers)
	if shortage == nil {
		own.Address, shortage = g.Reserve(maxLocal)
	}
	if shortage != nil {
		own.Failed = fault.From(shortage).In("rank %d got no buffers", m.base.rank).Blaming(m.base.rank)
	} else {
		g.statusPages().OwnStatus().Complete(uint32(r.Complete))
	}
	own.Idle = g.offerIdle()
	if m.send(m.peers[0], own); marshal {
		err = m.callStart()
	}
	if err == nil {
		r, err = m.expect(start)
	}
	if err != nil {
		return nil, err
	}
	if r.Failed != nil {
		return nil, r.Failed
	}
	if err = g.Attach(m.ctx, func(rank int) []byte { return r.Addresses[g.peers[rank]] }); err != nil && m.ctx.Err() == nil && fault.From(err).Code == errcode.RankFailed {
		err = errAgain
	}
	if err == nil && m.retreated(peers) {
		err = errAgain
	}
	if err == nil {
		g.adoptIdle(r.Idle)
	}
	return g, err
}

// unfinished is the error of a group that this rank gives up while Shrink makes it. It names the members
// whose loss is the reason, or else the one that gave it up first.
func (g *Group) unfinished() *fault.Error {
	if lost := g.Lost(); len(lost) > 0 {
		return fault.New(errcode.RankFailed, "the Shrink that made the communicator lost %s", fault.FormatRanks(lost)).Blaming(lost...)
	}
	return cmp.Or(g.AsyncError(), fault.New(errcode.RankFailed, "rank %d did not finish the Shrink that made the communicator", g.rank).Blaming(g.rank))
}

func (m *mustering) retreated(peers []int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.anySaid(peers, retreat)
}

func (m *mustering) callStart() error {
	stakes, err := m.collect(stake)
	if err != nil {
		return err
	}
	var failed *fault.Error
	addresses := map[int]map[int][]byte{} // by machine and peer
	idle := map[int]map[int][]byte{}      // by the peer that is offered them, and the one that offers
	for _, peer := range m.peers {
		addresses[m.mesh.Machine(peer)], idle[peer] = map[int][]byte{}, map[int][]byte{}
	}
	for _, w := range stakes {
		failed = cmp.Or(w.Failed, failed)
		addresses[m.mesh.Machine(w.from)][w.from] = w.Address
		for to, offer := range w.Idle {
			if idle[to] != nil {
				idle[to][w.from] = offer
			}
		}
	}
	for _, peer := range m.peers {
		m.send(peer, word{Kind: start, Addresses: addresses[m.mesh.Machine(peer)], Idle: idle[peer], Failed: failed})
	}
	return nil
}

// successor opens a group of g's lineage.
func (g *Group) successor(id uint64, peers []int, shrink bool) *Group {
	if shrink {
		return g.session.open(&Group{id: id, rank: slices.Index(peers, g.session.rank), peers: peers, limits: newLimits(g.Limits())}, g.lineage.id)
	}
	team := &Group{id: id, rank: g.rank, peers: g.peers, limits: g.limits, isTeam: true}
	for _, peer := range peers {
		team.members = append(team.members, g.rankOf(peer))
	}
	return g.session.open(team, g.lineage.id)
}
