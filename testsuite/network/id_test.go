//go:build linux

package network

import (
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// The maker's host has more addresses than an id holds, and the other host reaches only the last interface.
func TestIDHoldsTheReachableAddress(t *testing.T) {
	const misleading = "127.0.1.1 host0"
	for name, c := range map[string]struct {
		maker, other hosts.Spec
	}{
		"dual stack":                   {hosts.Spec{Family: hosts.DualStack, Isolated: 4}, hosts.Spec{Family: hosts.DualStack}},
		"dual stack, no useful name":   {hosts.Spec{Family: hosts.DualStack, Isolated: 12, EtcHosts: misleading}, hosts.Spec{}},
		"IPv6, no useful name":         {hosts.Spec{Family: hosts.IPv6, Isolated: 4, EtcHosts: misleading}, hosts.Spec{Family: hosts.IPv6}},
		"IPv4, many interfaces":        {hosts.Spec{Isolated: 20}, hosts.Spec{}},
		"only the name's IPv6 answers": {hosts.Spec{Family: hosts.DualStack, Isolated: 20}, hosts.Spec{Family: hosts.IPv6}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := hosts.New(t, c.maker, c.other)
			byID(t, on[0], on, "ab")
		})
	}
}
