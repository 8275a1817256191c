package p2p

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// TryAlone is a fast path for a blocking call while nothing is pending, when no matching is needed. It makes a checked
// send or receive if that is one piece on a link that is ready within spins polls. If it reports false it has
// done nothing, and the call needs Admit, which also deals with every error.
func (m *Matcher) TryAlone(ctx context.Context, a *call.Args, spins int) bool {
	return m.allowsAlone(ctx) && m.tryAlone(a, spins)
}

func (m *Matcher) allowsAlone(ctx context.Context) bool {
	return len(m.unexpected) == 0 && !m.Stats.Tracing() && !m.Group.ErrorFlag() && ctx.Err() == nil
}

func (m *Matcher) tryAlone(a *call.Args, spins int) bool {
	if a.Peer == call.AnySource {
		return false
	}
	p := &m.peers[a.Peer]
	if p.link == nil || p.connection != nil {
		return false
	}
	var o op
	o.set(a)
	var span observe.Span
	m.Stats.StartSpan(&span, o.kind, o.bytes)
	if o.kind == tuning.Send && !m.sendAlone(p, &o) || o.kind == tuning.Recv && !receiveAlone(p, &o, spins) {
		return false
	}
	took, waited := m.Stats.StopSpan(&span)
	m.Stats.RecordP2P(o.elements, o.callWord(), o.bytes, took, waited, false)
	return true
}

// PrefetchGroup comes before a group is recorded, while nothing is pending. It prefetches the memory for the previous
// group's last send, which this group is likely to repeat. The cache lines then arrive during the recording.
func (m *Matcher) PrefetchGroup() {
	p := m.lastSend
	if p == nil || p.prefetcher == nil {
		return
	}
	p.prefetcher.PrefetchHeader()
	if p.choice.mode.Protocol == tuning.Simple && int64(p.choice.bytes) <= tuning.LowLatencyChunk.Value() {
		p.prefetcher.PrefetchData(p.choice.bytes)
	}
}

// TryAllAlone is TryAlone for the leading calls of a group, and returns how many it has made.
func (m *Matcher) TryAllAlone(ctx context.Context, calls []call.Args, spins int) (done int) {
	if !m.allowsAlone(ctx) {
		return 0
	}
	lastSend := len(calls) - 1
	for lastSend >= 0 && calls[lastSend].Collective != tuning.Send {
		lastSend--
	}
	m.lastSend = nil
	if lastSend >= 0 {
		m.lastSend = &m.peers[calls[lastSend].Peer]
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

func (m *Matcher) sendAlone(p *peer, o *op) bool {
	choice := m.choose(p, o)
	if o.bytes > choice.capacity {
		return false
	}
	m.sign(o, choice.mode.Protocol)
	sent, _ := p.link.Send(&m.signature, choice.mode, o.data, o.bytes)
	return sent
}

func receiveAlone(p *peer, o *op, spins int) bool {
	var signature *plan.Signature
	for ; signature == nil && spins >= 0; spins-- {
		signature, _ = p.link.Next()
		if signature == nil {
			memops.Relax()
		}
	}
	if signature == nil || signature.Data != o.elements || !o.matches(o.peer, int(signature.Seq())) {
		return false
	}
	mode := transport.Mode{Protocol: signature.Protocol()}
	if o.bytes > p.link.Capacity(mode) {
		return false
	}
	data, _ := p.link.Peek(signature, mode, o.bytes)
	if data == nil {
		return false
	}
	memops.Copy(o.data, data, o.bytes)
	if o.from != nil {
		*o.from = call.Envelope{Rank: o.peer, Tag: int(signature.Seq())}
	}
	p.link.Release(mode)
	return true
}
