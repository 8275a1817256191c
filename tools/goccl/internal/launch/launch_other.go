//go:build !linux

package launch

import (
	"fmt"
	"runtime"
)

// ServeIfKeeper returns at once: only Linux has keepers.
func ServeIfKeeper() {}

func runKeeper(Job) error {
	return fmt.Errorf("starting ranks needs Linux, and this is %s", runtime.GOOS)
}
