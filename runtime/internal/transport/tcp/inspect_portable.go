//go:build !linux || portable

package tcp

import "github.com/goccl/goccl/runtime/internal/trace"

// Inspect adds no reading, since those come from Linux's TCP_INFO.
func (*Links) Inspect(readings []trace.Reading, _ []int) []trace.Reading { return readings }

// unanswered finds none, since only Linux is asked for its counts.
func unanswered(descriptor) int { return 0 }
