//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// plan tells a rank's loop, in Go or in C, what to do.
type plan struct {
	dir     string        // holds the board, and gets each rank's record
	crowded bool          // ranks share CPUs, so a rank that waits must yield
	batches int           // per size, warm-up included
	batch   time.Duration // how long a batch goes on
	sizes   []int         // bytes
}

// record is what a rank's loop measured.
type record struct {
	Version string      `json:"version"` // of the library
	CPUs    []int       `json:"cpus"`    // the rank's binding when it finished
	Clock   float64     `json:"clock"`   // nanoseconds that an empty timed region takes
	Batches [][]float64 `json:"batches"` // per size, each batch's mean nanoseconds per call
	// Distances holds, per size, the nanoseconds that a meeting took after each batch.
	Distances [][]float64 `json:"distances"`
}

// args returns the plan as DIR CROWDED BATCHES NANOSECONDS SIZE...
func (p plan) args() []string {
	crowded := 0
	if p.crowded {
		crowded = 1
	}
	args := []string{p.dir}
	for _, n := range append([]int{crowded, p.batches, int(p.batch)}, p.sizes...) {
		args = append(args, strconv.Itoa(n))
	}
	return args
}

func parsePlan(args []string) (plan, error) {
	if len(args) < 5 {
		return plan{}, fmt.Errorf("plan %q is too short", args)
	}
	numbers := make([]int, len(args)-1)
	for i, arg := range args[1:] {
		var err error
		if numbers[i], err = strconv.Atoi(arg); err != nil {
			return plan{}, fmt.Errorf("plan %q: %w", args, err)
		}
	}
	return plan{args[0], numbers[0] != 0, numbers[1], time.Duration(numbers[2]), numbers[3:]}, nil
}

func (p plan) boardPath() string { return filepath.Join(p.dir, "board") }

func (p plan) recordPath(rank int) string { return filepath.Join(p.dir, strconv.Itoa(rank)) }

func (p plan) writeRecord(rank int, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(p.recordPath(rank), data, 0o600)
}

func (p plan) readRecord(rank int) (record, error) {
	var r record
	data, err := os.ReadFile(p.recordPath(rank))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read rank %d's times: %w", rank, err)
	}
	for _, times := range [][][]float64{r.Batches, r.Distances} {
		if len(times) != len(p.sizes) || slices.ContainsFunc(times, func(b []float64) bool { return len(b) != p.batches }) {
			return r, fmt.Errorf("rank %d did not time %d batches of %d sizes", rank, p.batches, len(p.sizes))
		}
	}
	return r, nil
}
