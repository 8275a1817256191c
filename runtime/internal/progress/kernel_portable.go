//go:build !linux || portable

package progress

import "runtime"

// kernel implements scheduler. It never finds a peer on the thread's core.
type kernel struct{}

func (kernel) yield()                { runtime.Gosched() }
func (kernel) switches() int64       { return 0 }
func (kernel) moveIfAnyIsIdle() bool { return false }
func (kernel) moveHome(Home)         {}
