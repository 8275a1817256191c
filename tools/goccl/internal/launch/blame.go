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

// rank is what the keeper knows about one rank's end.
type rank struct {
	number  int
	pid     int
	before  *rank  // the one that it replaced, or nil
	restart int    // which of the job's restarts that was
	status  int    // its exit status, or 128 plus the signal that killed it
	signal  string // that signal's name
	early   bool   // it was exiting or gone when the first failure was seen
	ended   bool   // it was still there when the keeper began to end the job

	mu       sync.Mutex // guards the rest, which comes from its standard error
	message  []byte     // the line that opens a Go panic, or else the last line
	panicked bool
	witness  bool // it printed an error that puts the fault on a peer
}

// peerFaults mark the errors that a rank gets when another fails, as the text
// of a ccl.Error shows their codes.
var peerFaults = [][]byte{
	[]byte("[" + errcode.RankFailed.String() + ":"),
	[]byte("[" + errcode.Remote.String() + ":"),
	[]byte("[" + errcode.Aborted.String() + ":"),
}

// note takes in one line of the rank's standard error.
func (r *rank) note(line []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, fault := range peerFaults {
		r.witness = r.witness || bytes.Contains(line, fault)
	}
	if line = bytes.TrimSpace(line); len(line) > 0 && !r.panicked {
		r.message = append(r.message[:0], line[:min(len(line), maxMessage)]...)
		r.panicked = bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: "))
	}
}

const doubtOfWitness = 4

// doubt is lowest for the rank that most likely caused the others to fail.
// The order of exits is not enough: a rank may close its communicator, and a
// peer notice and exit, before it has exited itself.
func (r *rank) doubt() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended:
		return doubtOfWitness + 1
	case r.witness:
		return doubtOfWitness
	case !r.early:
		return 3
	case r.status == 1: // how most programs pass on an error that they were given
		return 2
	case r.signal == "":
		return 1
	}
	return 0
}

// blame reports the rank that failed first, given the failed ranks in the order
// they were reaped. It returns nil if there are none. If that rank only noticed
// the end of one that finished, it names that too.
func blame(failed []*rank, finished []int) *Failure {
	if len(failed) == 0 {
		return nil
	}
	first := slices.MinFunc(failed, func(a, b *rank) int { return a.doubt() - b.doubt() })
	failure := first.failure()
	noticed := slices.IndexFunc(finished, func(number int) bool { return strings.Contains(failure.Message, fmt.Sprintf(": rank %d ", number)) })
	if noticed >= 0 && first.doubt() == doubtOfWitness {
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
