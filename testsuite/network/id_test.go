//go:build linux

package network

import (
	"errors"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// The host that makes the id has more addresses than an id holds, and the other host reaches only the last interface.
func TestIDHoldsTheReachableAddress(t *testing.T) {
	const misleading = "127.0.1.1 host0"
	for name, c := range map[string]struct {
		creator, other hosts.Spec
	}{
		"dual stack":                   {hosts.Spec{Family: hosts.DualStack, Isolated: 4}, hosts.Spec{Family: hosts.DualStack}},
		"dual stack, no useful name":   {hosts.Spec{Family: hosts.DualStack, Isolated: 12, EtcHosts: misleading}, hosts.Spec{}},
		"IPv6, no useful name":         {hosts.Spec{Family: hosts.IPv6, Isolated: 4, EtcHosts: misleading}, hosts.Spec{Family: hosts.IPv6}},
		"IPv4, many interfaces":        {hosts.Spec{Isolated: 20}, hosts.Spec{}},
		"only the name's IPv6 answers": {hosts.Spec{Family: hosts.DualStack, Isolated: 20}, hosts.Spec{Family: hosts.IPv6}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := hosts.New(t, c.creator, c.other)
			byID(t, on[0], on, "ab")
		})
	}
}

func TestLocalIDIsExposedOnce(t *testing.T) {
	ctx, loopback := t.Context(), ccl.WithParam("GOCCL_SOCKET_IFNAME", "=lo")
	local, err := ccl.NewLocalID(ctx, loopback)
	if err != nil {
		t.Fatal(err)
	}
	exposed, err := ccl.ExposeID(ctx, local, loopback)
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range []ccl.UniqueID{local, {}} {
		if _, err := ccl.ExposeID(ctx, id, loopback); !errors.Is(err, errcode.InvalidUsage) {
			t.Errorf("exposing %v gave %v", id, err)
		}
	}
	results := make(chan error)
	for rank, id := range []ccl.UniqueID{local, exposed} {
		go func() {
			c, err := ccl.InitRank(ctx, 2, id, rank, loopback)
			if err == nil {
				err = errors.Join(c.Barrier(ctx), c.Close())
			}
			results <- err
		}()
	}
	if err := errors.Join(<-results, <-results); err != nil {
		t.Error(err)
	}
}
