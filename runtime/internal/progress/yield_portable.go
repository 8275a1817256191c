//go:build !linux || portable

package progress

import "runtime"

func yieldCore() { runtime.Gosched() }
