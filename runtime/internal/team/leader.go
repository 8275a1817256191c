// Package team divides the copies, reductions and system calls of a large call among the cores that its rank has to itself.
//
// The terms are OpenMP's. The goroutine that advances a call is the leader. It divides a job into parts, does the first, and
// offers the others to the helpers. It then does every part that no helper has claimed, so a helper that is slow to start delays nothing.
//
// A process has one team, and one leader uses it at a time. Any other leader does all its parts itself.
// A helper is a goroutine that spins between jobs, and ends when none has come for a moment.
package team

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
)

// Job is work whose parts may run at the same time.
type Job interface {
	// RunPart does one of so many parts. It must not block. It sees all that the leader wrote before Run,
	// and the leader sees all that it wrote once Run has returned.
	RunPart(index, parts int)
}

// Leader decides how many threads the calls of one progress loop use. It belongs to that loop's driver. Its zero value uses one.
type Leader struct {
	// Threads is the most that a call may use, and From the size of the smallest call that uses more than one.
	Threads, From int
	// InBackground says that the program is not waiting for the call, and may need the cores itself.
	InBackground bool

	callThreads int // Those of the present call.
	copying     copyJob
}

// BeginCall comes before any work on a call, or on a message, of so many bytes.
func (l *Leader) BeginCall(bytes int) {
	l.callThreads = 1
	if bytes >= l.From {
		l.callThreads = l.Threads
	}
}

// Parts returns the number of parts into which work on so many bytes should be divided. That is at least 1.
func (l *Leader) Parts(bytes int) int {
	if l.callThreads <= 1 || l.InBackground {
		return 1
	}
	return max(min(l.callThreads, bytes/int(tuning.ThreadBytes)), 1)
}

// Range returns the items that one part has of so many. Each range starts at a multiple of 64, and may be empty.
func Range(items, index, parts int) (from, to int) {
	const alignment = 64
	length := (items + parts*alignment - 1) / (parts * alignment) * alignment
	return min(index*length, items), min((index+1)*length, items)
}

// CopyFunc copies between buffers that do not overlap.
type CopyFunc func(dst, src unsafe.Pointer, bytes int)

// Copy calls f on each part of the buffers.
func (l *Leader) Copy(f CopyFunc, dst, src unsafe.Pointer, bytes int) {
	parts := l.Parts(bytes)
	if parts == 1 {
		f(dst, src, bytes)
		return
	}
	l.copying = copyJob{f, dst, src, bytes}
	Run(&l.copying, parts)
	l.copying = copyJob{}
}

type copyJob struct {
	f        CopyFunc
	dst, src unsafe.Pointer
	bytes    int
}

func (c *copyJob) RunPart(index, parts int) {
	if from, to := Range(c.bytes, index, parts); from < to {
		c.f(unsafe.Add(c.dst, from), unsafe.Add(c.src, from), to-from)
	}
}
