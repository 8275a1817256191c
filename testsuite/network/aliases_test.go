//go:build linux

package network

import (
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

func TestUnusableNetworkAliasesAreIgnored(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	meets := func(env ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) { meet(t, on, "ab", on[0].Address(port), env...) }
	}
	cases(t, map[string]func(*testing.T, uint16){
		"missing interface":        meets("NCCL_SOCKET_IFNAME=ib"),
		"missing family":           meets("NCCL_SOCKET_FAMILY=AF_INET6"),
		"family of own interface":  meets("NCCL_SOCKET_FAMILY=AF_INET6", "GOCCL_SOCKET_IFNAME=eth"),
		"interface and its family": meets("NCCL_SOCKET_FAMILY=AF_INET6", "HCCL_SOCKET_IFNAME=ib"),
	})
}
