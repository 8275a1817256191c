// Package statusserver lets monitors and other ranks query a rank's status and its clock.
// Each client has a connection of its own, apart from the job's. A query therefore changes
// nothing in the job, and is answered even while the job hangs.
package statusserver

import (
	"fmt"
	"os"
	"time"

	"github.com/goccl/goccl/runtime/status"
)

// Query is a request to one rank. With no field set, it asks for that rank's report.
// Monitors and ranks may be of different releases, so fields are only ever added.
type Query struct {
	// Clock asks for the rank's time.
	Clock bool `json:"clock,omitempty"`
	// Relay asks the rank to poll these ranks, and to send one Response for each.
	Relay []int `json:"relay,omitempty"`
	// Timeout is how long to wait for each rank of Relay.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Response has a rank's report or its time, or says why the rank gave no report.
type Response struct {
	Rank    int            `json:"rank"`
	Report  *status.Report `json:"report,omitempty"`
	Problem string         `json:"problem,omitempty"`
	// Gone says that the problem is that the rank no longer listens.
	Gone bool          `json:"gone,omitempty"`
	Now  time.Duration `json:"now,omitempty"`
}

// socketPrefix starts the names of the abstract sockets at which this user's ranks listen.
func socketPrefix() string { return fmt.Sprintf("goccl/status/%d/", os.Geteuid()) }

func socketName(job string, rank int) string {
	return fmt.Sprintf("%s%s/%d", socketPrefix(), job, rank)
}
