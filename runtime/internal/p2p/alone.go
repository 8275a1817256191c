package p2p

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// TryAlone is a fast path for blocking calls while nothing is pending, when no matching is needed. It makes checked sends and
// receives in order, for as long as each is one eager frame on a link that is ready within spins polls, and returns how many it has made.
// The rest need Admit, which also deals with every error.
func (m *Matcher) TryAlone(ctx context.Context, calls []call.Args, spins int) (done int) {
	if m.peers == nil || m.isObserved() || m.Group.ErrorFlag() || ctx.Err() != nil {
		return 0
	}
	lastSend := len(calls) - 1
	for lastSend >= 0 && calls[lastSend].Collective != tuning.Send {
		lastSend--
	}
	for ; done < len(calls); done++ {
		// A receive does not spin while a send, which its message might wait for, has yet to go.
		allowed := spins
		if done < lastSend {
			allowed = 0
		}
		if !m.tryAlone(&calls[done], allowed) {
			break
		}
	}
	return done
}

func (m *Matcher) tryAlone(a *call.Args, spins int) bool {
	if a.Peer == call.AnySource {
		return false
	}
	p := &m.peers[a.Peer]
	if p.link == nil || p.connection != nil {
		return false
	}
	if a.Collective == tuning.Send && p.prefetcher != nil {
		p.prefetcher.PrefetchHeader()
	}
	var o arguments
	o.set(a)
	var span observe.Span
	m.Stats.StartSpan(&span, o.kind, o.bytes)
	if o.kind == tuning.Send && !m.sendAlone(p, &o) || o.kind == tuning.Recv && !m.receiveAlone(p, &o, spins) {
		return false
	}
	took, waited := m.Stats.StopSpan(&span)
	m.Stats.RecordP2P(o.contents.data, o.callWord(), o.bytes, took, waited, false)
	return true
}

func (m *Matcher) sendAlone(p *peer, o *arguments) bool {
	choice := m.choose(p, o.bytes)
	if o.bytes > min(choice.capacity, m.EagerLimit) {
		return false
	}
	m.signature = sign(eagerFrame, o.contents, o.tag, choice.mode.Protocol)
	m.Leader.BeginCall(o.bytes)
	sent, _ := p.link.Send(&m.signature, choice.mode, o.data, o.bytes)
	if p.prefetcher != nil && choice.mode.Protocol == tuning.Simple {
		// The next send is likely to be the same.
		p.prefetcher.PrefetchData(o.bytes)
	}
	return sent
}

func (m *Matcher) receiveAlone(p *peer, o *arguments, spins int) bool {
	if !m.unexpected.isEmpty() || p.in.inFrame {
		return false
	}
	signature, _ := p.link.Next()
	for ; signature == nil && spins > 0 && m.waitedAlone == 0; spins-- {
		m.waitedAlone = m.Relax()
		signature, _ = p.link.Next()
	}
	if signature == nil || signature.Algorithm() != eagerFrame {
		return false
	}
	k, c := key{int32(p.rank), int32(signature.Seq())}, contentsOf(signature)
	mode, bytes := transport.Mode{Protocol: signature.Protocol()}, c.bytes()
	if !o.key().matches(k) || !o.takes(c) || bytes > p.pieceBytes(mode, bytes) {
		return false
	}
	data, _ := p.link.Peek(signature, mode, bytes)
	if data == nil {
		return false
	}
	memops.Copy(o.data, data, bytes)
	p.link.Release(mode)
	o.report(k, c)
	o.contents, o.bytes = c, bytes
	p.drain.receiving, p.in.refused = true, false
	if m.waitedAlone > 0 {
		m.Stats.AddWait(p.rank, m.waitedAlone)
		m.waitedAlone = 0
	}
	return true
}
