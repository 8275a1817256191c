package shm

import (
	"testing"

	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

func TestSuite(t *testing.T) {
	// The small pool gives short chunks, and the large one a ring buffer for bulk messages.
	for _, step := range []int64{32 << 10, 4 << 20} {
		size := func() PoolSize { return PoolSize{Step: step, InitialSteps: 1, Max: 4 * step} }
		transporttest.Run(t, transporttest.Subject{Protocols: Protocols(), New: func() transport.Transport { return New(size) }})
	}
}
