package launch

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
)

// maxMessage is how many bytes of a rank's message a Failure repeats.
const maxMessage = 400

// rank is what the supervisor knows about one rank's process.
type rank struct {
	number       int
	pid          int
	replaces     *rank  // the failed rank whose place it took, or nil
	restart      int    // the number of the restart that started it
	restartCount int    // how many processes have had this rank before
	status       int    // its exit status, or 128 plus the signal that killed it
	signal       string // that signal's name
	exitedEarly  bool   // it was exiting or gone when the first failure was seen
	terminated   bool   // it was still running when the supervisor began to end the job

	mu         sync.Mutex // guards the fields below, which come from its standard error
	message    []byte     // the line that opens a Go panic, or else the last line
	panicked   bool
	blamesPeer bool // it printed an error that puts the fault on a peer
}

// peerErrorMarks are the parts of a ccl.Error's text that show it to be the result of another rank's failure.
// The code is followed by a colon if a hint comes after it, as it does in programs built with earlier releases.
var peerErrorMarks = func() (marks [][]byte) {
	for _, code := range []errcode.Code{errcode.RankFailed, errcode.Remote, errcode.Aborted} {
		marks = append(marks, []byte("["+code.String()+"]"), []byte("["+code.String()+":"))
	}
	return marks
}()

// observe examines one line of the rank's standard error.
func (r *rank) observe(line []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, fault := range peerErrorMarks {
		r.blamesPeer = r.blamesPeer || bytes.Contains(line, fault)
	}
	line = bytes.TrimSpace(line)
	if len(line) > 0 && !r.panicked {
		r.message = append(r.message[:0], line[:min(len(line), maxMessage)]...)
		r.panicked = bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: "))
	}
}

// These are the values of blameOrder. The rank with the lowest is reported as the cause.
const (
	orderKilled     = iota // a signal had killed it by the time of the first failure
	orderOwnStatus         // it had exited by then, with a status other than 1
	orderStatusOne         // it had exited by then with status 1, which is how most programs pass on an error
	orderLater             // it failed later
	orderBlamesPeer        // it printed an error that names a peer
	orderTerminated        // the supervisor ended it
)

// blameOrder is lowest for the rank that most likely caused the others to fail.
// The order of exits is not enough: a rank may close its communicator, and a
// peer may notice that and exit, before the rank itself has exited.
func (r *rank) blameOrder() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.terminated:
		return orderTerminated
	case r.blamesPeer:
		return orderBlamesPeer
	case !r.exitedEarly:
		return orderLater
	case r.status == 1:
		return orderStatusOne
	case r.signal == "":
		return orderOwnStatus
	}
	return orderKilled
}

// blame returns the Failure of the rank that most likely caused the job to fail, or nil if none failed. failed
// is in the order in which the ranks were reaped. If that rank only noticed the exit of a rank in finished, the
// message names both.
func blame(failed []*rank, finished []int) *Failure {
	if len(failed) == 0 {
		return nil
	}
	first := slices.MinFunc(failed, func(a, b *rank) int { return a.blameOrder() - b.blameOrder() })
	failure := first.failure()
	noticed := slices.IndexFunc(finished, func(number int) bool { return strings.Contains(failure.Message, fmt.Sprintf(": rank %d ", number)) })
	if noticed >= 0 && first.blameOrder() == orderBlamesPeer {
		failure.Message = fmt.Sprintf("rank %d finished with status 0, perhaps too early, and %s", finished[noticed], failure.Message)
	}
	return failure
}

func (r *rank) failure() *Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := fmt.Sprintf("rank %d exited with status %d", r.number, r.status)
	if r.signal != "" {
		text = fmt.Sprintf("rank %d was killed by %s", r.number, r.signal)
	}
	if len(r.message) > 0 {
		text += ": " + strings.ToValidUTF8(string(r.message), "")
	}
	return &Failure{Status: r.status, Message: text}
}
