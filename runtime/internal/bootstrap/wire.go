package bootstrap

import (
	"crypto/rand"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// wireVersion covers the control messages, the signature, the layout of a
// segment and the order of each plan's messages. Raise it when any changes.
const wireVersion = 1

// noRank is the host of a rendezvous that is served on behalf of a unique id.
const noRank = -1

// process tells this process from others, in any PID namespace.
var process = randomName()

func randomName() string { return rand.Text() }

// join is a rank's first message to the rendezvous. Wire, Rank and Size, and
// answer.Failed, keep their names in every wire version.
type join struct {
	Wire         int          `json:"wire"`
	Rank         int          `json:"rank"`
	Size         int          `json:"size"`
	Process      string       `json:"process"`
	Door         string       `json:"door"` // where the rank listens for its peers
	Capabilities Capabilities `json:"capabilities"`
}

// report is a rank's last message to the rendezvous. Without Failed, it is ready.
type report struct {
	Failed *fault.Error `json:"failed,omitempty"`
	// GaveUp marks a failure that is only the end of the rank's patience.
	GaveUp bool `json:"gaveUp,omitempty"`
}

// answer is a message from the rendezvous. A rank gets a welcome (Host), the
// roster, and an empty answer for success. Failed may take the place of any.
type answer struct {
	Host   int          `json:"host"`
	Roster *roster      `json:"roster,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
}

type roster struct {
	Joins []join `json:"joins"` // by rank
}

// hello goes each way between two peers, with the first block of the sender's pool.
type hello struct {
	Rank  int    `json:"rank"`
	Block uint64 `json:"block"`
}
