// Package bootstrap is the rendezvous, where the ranks of an init find each other. It builds nothing itself.
//
// One process runs the Server, and every rank is its client. They go through four stages:
//
//  1. Identity. Each rank proves the secret and claims its number.
//  2. Capabilities. The server compares those of all ranks, and sends each a summary.
//  3. Addresses, if any ranks need TCP. Each opens a port and reports it. The table of where
//     every rank is, with its transports' descriptors, goes down a tree.
//  4. Setup. Each rank runs its caller's Request.Setup and reports the outcome.
//
// The server then gives all ranks one verdict, so that init succeeds everywhere or fails everywhere for the same reason.
package bootstrap

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Request is one rank's request to join.
type Request struct {
	Place        Place
	Rank, Size   int
	Capabilities Capabilities
	Network      Network
	Timeout      time.Duration        // 0 means none
	StatusServer *statusserver.Server // takes the status queries that come to the rank's port

	// The callbacks run on Meet's goroutine, and an error of either fails init on all ranks.

	// IgnoreAliases is given the parameters, if any, on which the ranks agree only without their aliases.
	IgnoreAliases func(keys []string) error
	// Setup is called once all ranks have met, and connects the rank to the others. Its context ends if any rank fails.
	// What it builds must stay open until Meet returns, even after an error, or the peers would report its closing as the cause.
	Setup func(context.Context, *World) error
}

// Meet returns once the setup of all ranks has succeeded, or all that came have been told why not.
func Meet(ctx context.Context, r Request) (_ *World, err error) {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = stopwatch.WithTimeout(ctx, r.Timeout,
			fault.New(errcode.Timeout, "%s of %v ran out", param.ConnectTimeout, r.Timeout))
		defer cancel()
	}
	defer func() {
		if err != nil {
			err = fault.From(err).BlameIfSystem(r.Rank)
		}
	}()
	if r.Size == 1 && r.Place.Name == "" {
		// A lone rank agrees with itself, and fits on its host.
		alone := []join{{Capabilities: r.Capabilities}}
		summaries, _ := agree(alone, true)
		t, _ := buildTable(alone, nil)
		world := &World{summary: &summaries[0], table: t, LocalPeers: control.LocalPeers{Size: 1}}
		return world, r.Setup(ctx, world)
	}

	name := "goccl/rank/" + rand.Text()
	listener, err := control.Listen(name)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	c := client{
		place: r.Place, key: control.Key{Secret: r.Place.Secret, TLS: r.Network.TLS},
		me: join{Wire: wireVersion, Rank: r.Rank, Size: r.Size, Job: r.Place.job, Process: process, Where: where(), Listener: name, Capabilities: r.Capabilities},
	}
	defer func() {
		// This process may exit as soon as it has the result.
		if c.server != nil {
			c.server.Wait(ctx)
		}
	}()
	server, err := c.findServer(ctx)
	if err != nil {
		return nil, err
	}
	defer server.conn.Close()
	return server.runStages(ctx, &r, listener)
}
