package transporttest

import (
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

func TestMemoryPassesTheSuite(t *testing.T) {
	for name, options := range map[string]Options{
		"local":  {Capacity: 1 << 10, Depth: plan.MinDepth},
		"remote": {Capacity: transport.MaxMessage, Depth: transport.RemoteDepth, Connections: true},
	} {
		t.Run(name, func(t *testing.T) {
			memory := NewMemory(options)
			Run(t, Subject{Remote: options.Connections, Protocols: tuning.Protocols(), New: func() transport.Transport { return memory }})
		})
	}
}
