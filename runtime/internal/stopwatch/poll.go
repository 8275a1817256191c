package stopwatch

import "time"

// Poll waits until done reports true or limit has passed. It is for paths that have
// already failed or are closing, where a little delay costs nothing.
func Poll(limit time.Duration, done func() bool) {
	var watch Watch
	for watch.Elapsed() < limit && !done() {
		time.Sleep(200 * time.Microsecond)
	}
}
