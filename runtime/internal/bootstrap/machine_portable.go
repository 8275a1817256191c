//go:build !linux || portable

package bootstrap

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"

	"github.com/goccl/goccl/runtime/internal/control/route"
)

// identify names both the kernel and the network stack by the host's name and addresses.
var identify = sync.OnceValues(func() (kernel, stack string) {
	name, _ := os.Hostname()
	own, _ := route.Interfaces()
	kernel = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, name, own)))
	return kernel, kernel
})
