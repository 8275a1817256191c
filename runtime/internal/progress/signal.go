package progress

import "sync"

// signal holds one wake-up. Its zero value is ready, and takes no memory until it is used, which most communicators' never is.
// It is safe from any goroutine.
type signal struct {
	made    sync.Once
	channel chan struct{}
}

// received returns the channel that gives the wake-up.
func (s *signal) received() chan struct{} {
	s.made.Do(func() { s.channel = make(chan struct{}, 1) })
	return s.channel
}

// send reports false if the signal already held a wake-up.
func (s *signal) send() bool {
	select {
	case s.received() <- struct{}{}:
		return true
	default:
		return false
	}
}
