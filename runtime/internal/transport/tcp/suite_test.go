package tcp

import (
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

func TestSuite(t *testing.T) {
	for _, sockets := range []int{1, 3} {
		transporttest.Run(t, transporttest.Subject{Remote: true, Protocols: []tuning.Protocol{tuning.Simple}, New: func() transport.Transport { return New(sockets) }})
	}
}
