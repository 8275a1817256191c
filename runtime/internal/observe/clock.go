package observe

import "time"

// origin and originWall are the same instant, by the monotonic clock and as a time since 1970.
var (
	origin     = time.Now()
	originWall = time.Duration(origin.UnixNano())
)

// Now returns the time since 1970, by a clock that is never set back.
func Now() time.Duration { return originWall + time.Since(origin) }

// wallTime returns what Now would have returned when time.Now returned t.
func wallTime(t time.Time) time.Duration { return originWall + t.Sub(origin) }
