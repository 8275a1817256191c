//go:build !linux || portable

package tcp

import "github.com/goccl/goccl/runtime/internal/observe/linkhealth"

// appendStats adds no reading, since those come from Linux's TCP_INFO.
func appendStats(readings []linkhealth.SocketStats, _ *socket, _ int) []linkhealth.SocketStats {
	return readings
}

// Only Linux is asked for its counts, so these find none.

func unanswered(descriptor) int { return 0 }

func inFlight(descriptor) int { return 0 }
