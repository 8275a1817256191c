package bootstrap

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// wireVersion covers the control messages, the signature, the frame, the layout
// of a segment and the order of each plan's messages. Raise it when any changes.
const wireVersion = 3

// noRank is the server of a rendezvous that is held on behalf of a unique id.
const noRank = -1

// process tells this process from others, in any PID namespace.
var process = randomName()

// where tells a user which process this is.
func where() string {
	host, _ := os.Hostname() // the id alone still helps
	return fmt.Sprintf("process %d on %s", os.Getpid(), host)
}

func randomName() string { return rand.Text() }

func newTag() string { return strings.ToLower(randomName()[:8]) }

// join is a rank's first message to the rendezvous. Wire, Rank and Size, and
// answer.Failed, keep their names in every wire version.
type join struct {
	Wire         int          `json:"wire"`
	Rank         int          `json:"rank"`
	Size         int          `json:"size"`
	Job          string       `json:"job,omitempty"`
	Process      string       `json:"process"`
	Where        string       `json:"where"` // its process id and host, in words
	Door         string       `json:"door"`  // where the rank listens for its neighbours
	Capabilities Capabilities `json:"capabilities"`
	// Rival marks a rank 0 that serves a rendezvous itself, and has come to see whether its address leads to another.
	Rival bool `json:"rival,omitempty"`
}

func (j join) asRival() join {
	j.Rival = true
	return j
}

// report is any later message to the rendezvous. An empty one says that the rank is ready.
type report struct {
	Post   *post        `json:"post,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
	// GaveUp marks a failure that is only the end of the rank's patience.
	GaveUp bool `json:"gaveUp,omitempty"`
	// Present answers a poll.
	Present bool `json:"present,omitempty"`
}

// post is where a rank can be reached by TCP, and the NIC that it would rather use.
type post struct {
	membership.Address
	NIC   string `json:"nic"`
	Speed int64  `json:"speed"` // in bits per second, or 0
}

// answer is a message from the rendezvous. A rank gets a welcome (Server) or is
// sent away. It then gets the roster, perhaps the table, and an empty answer for
// success. Failed may take the place of any. A Poll may come at any time, and wants a report
// that the rank is Present.
type answer struct {
	Server int          `json:"server"`
	Poll   bool         `json:"poll,omitempty"`
	Away   string       `json:"away,omitempty"`
	Roster *roster      `json:"roster,omitempty"`
	Table  *table       `json:"table,omitempty"`
	Failed *fault.Error `json:"failed,omitempty"`
}

// roster is what one rank is told once all have come. It grows with the ranks of a host, not of the job.
type roster struct {
	// Tag names this meeting, and is no secret. Began is its time, by the server's clock.
	Tag   string        `json:"tag"`
	Began time.Duration `json:"began"`

	Protocols []string `json:"protocols"` // that every rank can run
	Sharers   int      `json:"sharers"`   // the most ranks that take turns on a core
	Crowded   bool     `json:"crowded"`   // this rank's kernel has more ranks than cores
	// IgnoredAliases are the keys of the must-agree parameters whose aliases all ranks must ignore.
	IgnoredAliases []string `json:"ignored_aliases,omitempty"`
	// Housemates counts the ranks of this rank's process.
	Housemates int `json:"housemates"`
	// Near lists, by rank, those that seem to be on this rank's machine.
	Near []near `json:"near"`

	// Nonce is set if any ranks need TCP. It is a secret, and goes into their key.
	Nonce []byte `json:"nonce,omitempty"`
	// Via is an address of this rank's that another machine has used. It is invalid if there is only one machine.
	Via netip.Addr `json:"via"`
}

type near struct {
	Rank int    `json:"rank"`
	Door string `json:"door"`
	Node int    `json:"node"`
}

// table is the same for all ranks. Its other slices are by rank.
type table struct {
	HostNames []string             `json:"hostNames"` // by host
	Sites     []Site               `json:"sites"`
	Addresses []membership.Address `json:"addresses,omitempty"`
	Bandwidth int64                `json:"bandwidth,omitempty"`
	NICs      int                  `json:"nics,omitempty"`
}

// knock is the first message at a rank's TCP door: the table, an inquiry, or else a peer's hello.
type knock struct {
	membership.Hello
	Table   *table `json:"table,omitempty"`
	Inquiry bool   `json:"inquiry,omitempty"`
}

// hello goes each way between two neighbours, with the first block of the sender's pool.
type hello struct {
	Rank  int    `json:"rank"`
	Block uint64 `json:"block"`
}
