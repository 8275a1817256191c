package topocmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// nameSize is the longest name of a Linux host.
const nameSize = 64

// pingedHost is one host of a job.
type pingedHost struct {
	Name  string `json:"name"`
	Ranks []int  `json:"ranks"`
	// RoundTrips gives the time in microseconds from this host's first rank to each host's first rank.
	RoundTrips []float64 `json:"round_trips_us"`
}

// ping is one rank of a job that times the round trips between its hosts. Rank 0 prints them.
func ping(ctx context.Context, out io.Writer, asJSON bool) error {
	c, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	hosts, err := pingHosts(ctx, c)
	if err != nil {
		c.Abort()
	}
	err = errors.Join(err, c.Close())
	if err != nil || c.Rank() != 0 {
		return err
	}
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(map[string]any{"hosts": hosts})
	}
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, "Round trips between hosts, in microseconds\n\nhost\tname\tranks")
	for i := range hosts {
		fmt.Fprintf(columns, "\tto %d", i)
	}
	for i, h := range hosts {
		fmt.Fprintf(columns, "\n%d\t%s\t%s", i, words.Printable(h.Name), words.Ranges(h.Ranks))
		for j, trip := range h.RoundTrips {
			if j == i {
				fmt.Fprint(columns, "\tX")
			} else {
				fmt.Fprintf(columns, "\t%.0f", trip)
			}
		}
	}
	fmt.Fprintln(columns)
	return columns.Flush()
}

// pingHosts measures the round trips. Its result is complete only on rank 0.
func pingHosts(ctx context.Context, c *ccl.Comm) ([]pingedHost, error) {
	byRank := c.Hosts()
	hosts := make([]pingedHost, slices.Max(byRank)+1)
	for rank, host := range byRank {
		hosts[host].Ranks = append(hosts[host].Ranks, rank)
	}
	n, own := len(hosts), byRank[c.Rank()]
	color := ccl.NoColor
	if hosts[own].Ranks[0] == c.Rank() {
		color = 0
	}
	leaders, err := c.Split(ctx, color, own)
	if leaders == nil {
		return nil, err
	}
	defer leaders.Close()

	// Each host starts with the next, so that no two ping the same at once.
	trips, allTrips := make([]float64, n), make([]float64, n*n)
	for d := 1; d < n; d++ {
		trip, err := leaders.RoundTrip(ctx, (own+d)%n)
		if err != nil {
			leaders.Abort()
			return nil, err
		}
		trips[(own+d)%n] = trip.Seconds() * 1e6
	}
	name, allNames := make([]uint8, nameSize), make([]uint8, n*nameSize)
	hostname, _ := os.Hostname()
	copy(name, hostname)
	// The barrier keeps a rank from leaving while others may still ping it.
	if err := errors.Join(leaders.Barrier(ctx), ccl.Gather(ctx, leaders, allTrips, trips, 0), ccl.Gather(ctx, leaders, allNames, name, 0)); err != nil {
		return nil, err
	}
	for i := range hosts {
		hosts[i].Name = strings.TrimRight(string(allNames[i*nameSize:][:nameSize]), "\x00")
		hosts[i].RoundTrips = allTrips[i*n:][:n]
	}
	return hosts, nil
}
