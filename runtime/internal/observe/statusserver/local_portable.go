//go:build !linux || portable

package statusserver

import (
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
)

// ListLocal fails, since on this system a rank's socket name is known only within its process.
func ListLocal() (map[string][]int, error) {
	return nil, fmt.Errorf("%w: only Linux lists them; start the job with %s=HOST:PORT and a secret, and ask at that address", errcode.Unsupported, param.MonitorAddr)
}
