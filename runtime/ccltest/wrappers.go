package ccltest

import (
	"context"
	"encoding/json"
	"syscall"

	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// wrappers puts the rank's faults between it and its peers.
func (r *faultyRank) wrappers() comm.Wrappers {
	return comm.Wrappers{
		Conn: func(peer int, c control.MessageConn) control.MessageConn {
			r.closeWhenKilled(c.Close)
			return &faultyConn{c, r, peer}
		},
		Network: func(n control.Network) control.Network {
			r.closeWhenKilled(n.Close)
			return faultyNetwork{n, r}
		},
		Transport: func(t transport.Transport) transport.Transport {
			r.transports = append(r.transports, t)
			return faultyTransport{t, r}
		},
	}
}

// faultyConn is a control connection that blocks while its rank is stalled, and
// that drops messages once the rank has been killed or cut off from the peer.
type faultyConn struct {
	control.MessageConn
	rank *faultyRank
	peer int
}

func (c *faultyConn) Post(message any) {
	c.rank.awaitRunning()
	if !c.rank.killed.Load() {
		c.MessageConn.Post(message)
	}
}

func (c *faultyConn) SendFile(message any, file control.File) error {
	c.rank.awaitRunning()
	if c.rank.killed.Load() || c.rank.isCutOffFrom(c.peer) {
		return nil
	}
	return c.MessageConn.SendFile(message, file)
}

func (c *faultyConn) ReceiveFile(message any) (control.File, error) {
	for {
		var raw json.RawMessage
		file, err := c.MessageConn.ReceiveFile(&raw)
		c.rank.awaitRunning()
		if err != nil {
			return nil, err
		}
		if !c.rank.isCutOffFrom(c.peer) {
			return file, json.Unmarshal(raw, message)
		}
		if file != nil {
			_ = file.Close()
		}
	}
}

// faultyNetwork makes no connections once its rank has been killed.
type faultyNetwork struct {
	control.Network
	rank *faultyRank
}

func (n faultyNetwork) Dial(ctx context.Context, peer int) (*control.Conn, error) {
	if n.rank.killed.Load() {
		return nil, syscall.ECONNREFUSED
	}
	return n.Network.Dial(ctx, peer)
}

// faultyTransport wraps each endpoint that keeps the rank's status, since that sees each collective begin.
type faultyTransport struct {
	transport.Transport
	rank *faultyRank
}

func (t faultyTransport) Unwrap() any { return t.Transport }

func (t faultyTransport) Start(c transport.Control, rank int, peers []transport.Peer) error {
	t.rank.control = c
	return t.Transport.Start(c, rank, peers)
}

func (t faultyTransport) Open(config transport.Config) transport.Endpoint {
	e := t.Transport.Open(config)
	pages, keepsStatus := e.(transport.StatusPages)
	if !keepsStatus {
		return e
	}
	if !config.IsView {
		t.rank.restartCalls(config.Communicator)
	}
	return faultyEndpoint{e, pages, t.rank, &config}
}

// faultyEndpoint gives its rank a faultyStatus.
type faultyEndpoint struct {
	transport.Endpoint
	transport.StatusPages
	rank   *faultyRank
	config *transport.Config
}

func (e faultyEndpoint) Unwrap() any { return e.Endpoint }

func (e faultyEndpoint) OwnStatus() transport.OwnStatus {
	return faultyStatus{e.StatusPages.OwnStatus(), e}
}

// faultyStatus injects faults before the peers can see that the rank has entered a collective.
type faultyStatus struct {
	transport.OwnStatus
	endpoint faultyEndpoint
}

func (s faultyStatus) Enter(ctx context.Context, sig *plan.Signature) {
	s.endpoint.rank.enter(ctx, s.endpoint.config, sig)
	s.OwnStatus.Enter(ctx, sig)
}
