package tcp

import (
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// threaded is a transport whose one peer is on the same machine, and whose links use several threads for every long message.
type threaded struct{ *Transport }

func (t threaded) Start(c transport.Control, rank int, peers []transport.Peer) error {
	return t.Transport.Start(c, rank, slices.Repeat([]transport.Peer{{SameMachine: true}}, len(peers)))
}

func (t threaded) Open(config transport.Config) transport.Endpoint {
	config.Others = config.Peers
	e := t.Transport.Open(config).(*Endpoint)
	for _, ls := range e.links {
		ls.UseTeam(leaderOf(3))
	}
	return e
}

func TestSuite(t *testing.T) {
	for _, create := range []func() transport.Transport{
		func() transport.Transport { return New(1) },
		func() transport.Transport { return New(3) },
		func() transport.Transport { return threaded{New(1)} },
	} {
		transporttest.Run(t, transporttest.Subject{Remote: true, Protocols: []tuning.Protocol{tuning.Simple}, New: create})
	}
}
