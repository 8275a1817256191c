//go:build !linux

package launch

import (
	"fmt"
	"runtime"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
)

// ServeIfSupervisor returns at once: only Linux has supervisors.
func ServeIfSupervisor() {}

func runSupervisor(Job) error {
	return fmt.Errorf("%w: starting ranks needs Linux, and this is %s; start each yourself, with %s, %s, %s and %s",
		errcode.Unsupported, runtime.GOOS, param.Rank, param.Size, param.CommID, param.Token)
}
