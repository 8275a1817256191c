package bootstrap

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// wireVersion covers the control messages, the signature, the frame, the layout
// of a segment and the order of each plan's messages. Raise it when any changes.
const wireVersion = 6

// noRank is the server of a rendezvous that is held on behalf of a unique id.
const noRank = -1

// process tells this process from others, in any PID namespace.
var process = rand.Text()

// where tells a user which process this is.
func where() string {
	host, _ := os.Hostname() // The process id alone still helps.
	return fmt.Sprintf("process %d on %s", os.Getpid(), host)
}

// join is a rank's first message to the rendezvous. Wire, Rank and Size, and
// answer.Failed, keep their names in every wire version.
type join struct {
	Wire         int          `json:"wire"`
	Rank         int          `json:"rank"`
	Size         int          `json:"size"`
	Job          string       `json:"job,omitempty"`
	Process      string       `json:"process"`
	Where        string       `json:"where"`    // its process id and host, in words
	Listener     string       `json:"listener"` // where the rank listens for its local peers
	Capabilities Capabilities `json:"capabilities"`
	// DuplicateCheck marks a rank 0 that serves a rendezvous itself, and has come to see whether its address leads to another.
	DuplicateCheck bool `json:"duplicateCheck,omitempty"`
}

// report is any later message to the rendezvous. An empty one says that the rank is ready.
type report struct {
	Port   *portInfo    `json:"port,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
	// GaveUp marks a failure that is only the end of the rank's context.
	GaveUp bool `json:"gaveUp,omitempty"`
	// Present answers a poll.
	Present bool `json:"present,omitempty"`
}

// portInfo is where a rank can be reached by TCP, and the NIC that it would rather use.
type portInfo struct {
	route.Address
	NIC   string `json:"nic"`
	Speed int64  `json:"speed"` // in bits per second, or 0
}

// answer is a message from the rendezvous. The first accepts the rank and names the Server, or says why the
// rank is Refused. The rank then gets the summary, perhaps the table, and an empty answer for success.
// Failed may take the place of any. A Poll may come at any time, and wants a report that the rank is Present.
type answer struct {
	Server  int          `json:"server"`
	Poll    bool         `json:"poll,omitempty"`
	Refused string       `json:"refused,omitempty"`
	Summary *summary     `json:"summary,omitempty"`
	Table   *table       `json:"table,omitempty"`
	Failed  *fault.Error `json:"failed,omitempty"`
}

// summary is what one rank is told once all have come. It grows with the ranks of a host, not of the job.
type summary struct {
	// Tag names this meeting, and is no secret. Began is its time, by observe.Now on the server.
	Tag   string        `json:"tag"`
	Began time.Duration `json:"began"`

	Protocols      []tuning.Protocol `json:"usable"`         // that every rank can run
	RanksPerCore   int               `json:"ranksPerCore"`   // the most ranks that take turns on a core, anywhere in the job
	Oversubscribed bool              `json:"oversubscribed"` // this rank's kernel has more ranks than cores
	// OwnCores is this rank's share of the cores that it may run on, rounded down.
	OwnCores int `json:"ownCores"`
	// HomeCore is where this rank would run if the HomeRanks that may use the same cores were spread evenly over them.
	HomeCore  int `json:"homeCore"`
	HomeRanks int `json:"homeRanks"`
	// IgnoredAliases are the keys of the must-agree parameters whose aliases all ranks must ignore.
	IgnoredAliases []string `json:"ignored_aliases,omitempty"`
	// ProcessRanks counts the ranks of this rank's process.
	ProcessRanks int `json:"processRanks"`
	// SameMachine lists, by rank, those that seem to be on this rank's machine.
	SameMachine []machinePeer `json:"sameMachine"`

	// Nonce is set if any ranks need TCP. It is a secret, and goes into their key.
	Nonce []byte `json:"nonce,omitempty"`
	// Via is an address of this rank's that another machine has used. It is invalid if there is only one machine.
	Via netip.Addr `json:"via"`
}

// machinePeer is a rank that seems to be on the same machine.
type machinePeer struct {
	Rank     int    `json:"rank"`
	Listener string `json:"listener"`
	Node     int    `json:"node"`
}

// table is the same for all ranks. Its other slices are by rank.
type table struct {
	HostNames   []string        `json:"hostNames"` // by host
	Sites       []Site          `json:"sites"`
	Addresses   []route.Address `json:"addresses,omitempty"`
	Descriptors [][][]byte      `json:"descriptors"` // see Capabilities

	// Bandwidth is what the slowest host's NICs carry, in bytes per second, or 0 if unknown. NICs is how many those are.
	Bandwidth int64 `json:"bandwidth,omitempty"`
	NICs      int   `json:"nics,omitempty"`
}

// hello is the first message at a rank's TCP port: the table, a status query, or else a peer's hello.
type hello struct {
	control.Hello
	Table       *table `json:"table,omitempty"`
	StatusQuery bool   `json:"statusQuery,omitempty"`
}
