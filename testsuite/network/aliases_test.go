//go:build linux

package network

import (
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

func TestUnusableNetworkAliasesAreIgnored(t *testing.T) {
	t.Parallel()
	on := hosts.Alike(t, 2, hosts.Spec{})
	runs := func(env ...string) func(*testing.T, uint16) {
		return func(t *testing.T, port uint16) { runJob(t, on, "ab", on[0].Address(port), env...) }
	}
	cases(t, map[string]func(*testing.T, uint16){
		"missing interface":        runs("NCCL_SOCKET_IFNAME=ib"),
		"missing family":           runs("NCCL_SOCKET_FAMILY=AF_INET6"),
		"family of own interface":  runs("NCCL_SOCKET_FAMILY=AF_INET6", "GOCCL_SOCKET_IFNAME=eth"),
		"interface and its family": runs("NCCL_SOCKET_FAMILY=AF_INET6", "HCCL_SOCKET_IFNAME=ib"),
	})
}
