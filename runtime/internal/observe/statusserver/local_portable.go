//go:build !linux || portable

package statusserver

import (
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
)

// ListLocal fails, since ranks have no names outside their process.
func ListLocal() (map[string][]int, error) {
	return nil, fmt.Errorf("%w: only Linux lists them; start the job with %s=HOST:PORT and a secret, and ask at that address", errcode.Unsupported, param.MonitorAddr)
}
