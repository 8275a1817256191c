//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// runDir is the folder of one run. It holds the shared page, and each rank's plan
// and record.
type runDir string

// plan tells a rank's loop, in Go or in C, what to do.
type plan struct {
	oversubscribed bool          // ranks share CPUs, so a rank that waits must yield
	batches        int           // per step, warm-up included
	batch          time.Duration // how long a batch goes on
	steps          []step
}

// record is what a rank's loop measured.
type record struct {
	Version string      `json:"version"` // of the library
	CPUs    []int       `json:"cpus"`    // the rank's binding when it finished
	Clock   float64     `json:"clock"`   // nanoseconds that an empty timed region takes
	Batches [][]float64 `json:"batches"` // per step, each batch's mean nanoseconds per call
	// Distances holds, per step, the nanoseconds that a spin barrier took after each batch, or 0 if ranks shared a CPU.
	Distances [][]float64 `json:"distances"`
	// Trips holds a cache line's round trip after each batch of all steps. Only a limit has them.
	Trips []float64 `json:"trips"`
}

func (d runDir) sharedPagePath() string { return filepath.Join(string(d), "shared-page") }

func (d runDir) planPath(rank int) string {
	return filepath.Join(string(d), "plan-"+strconv.Itoa(rank))
}

func (d runDir) recordPath(rank int) string {
	return filepath.Join(string(d), "record-"+strconv.Itoa(rank))
}

// writePlan writes words, which C reads easily:
//
//	OVERSUBSCRIBED BATCHES NANOSECONDS STEPS
//	COLLECTIVE SIZE DST SRC PARTS    for each step, followed by:
//	FIRST INPLACE CALLS REPEATS GROWTH DSTOFFSET SRCOFFSET
//	DSTCOUNT SRCCOUNT                for each rank
//	FROM START COUNT                 for each part
func (d runDir) writePlan(rank int, p plan) error {
	digit := map[bool]int{true: 1}
	var text bytes.Buffer
	fmt.Fprintln(&text, digit[p.oversubscribed], p.batches, int64(p.batch), len(p.steps))
	for _, s := range p.steps {
		fmt.Fprintln(&text, s.collective, s.size, s.dst, s.src, len(s.parts))
		fmt.Fprintln(&text, s.first, digit[s.inPlace], s.calls, s.repeats, s.growth, s.dstOffset, s.srcOffset)
		for i := range s.dstCounts {
			fmt.Fprintln(&text, s.dstCounts[i], s.srcCounts[i])
		}
		for _, part := range s.parts {
			fmt.Fprintln(&text, part.from, part.start, part.count)
		}
	}
	return os.WriteFile(d.planPath(rank), text.Bytes(), 0o600)
}

func (d runDir) readPlan(rank, ranks int) (p plan, err error) {
	file, err := os.Open(d.planPath(rank))
	if err != nil {
		return p, err
	}
	defer file.Close()
	text := bufio.NewReader(file)
	scan := func(values ...any) {
		if err == nil {
			_, err = fmt.Fscan(text, values...)
		}
	}
	var steps, parts int
	scan(&p.oversubscribed, &p.batches, &p.batch, &steps)
	for range steps {
		s := step{dstCounts: make([]int, ranks), srcCounts: make([]int, ranks)}
		scan(&s.collective, &s.size, &s.dst, &s.src, &parts)
		scan(&s.first, &s.inPlace, &s.calls, &s.repeats, &s.growth, &s.dstOffset, &s.srcOffset)
		for i := range ranks {
			scan(&s.dstCounts[i], &s.srcCounts[i])
		}
		s.parts = make([]part, parts)
		for i := range s.parts {
			scan(&s.parts[i].from, &s.parts[i].start, &s.parts[i].count)
		}
		p.steps = append(p.steps, s)
	}
	if err != nil {
		return p, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	return p, nil
}

func (d runDir) writeRecord(rank int, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(d.recordPath(rank), data, 0o600)
}

// readRecord returns the record of the rank that followed p.
func (d runDir) readRecord(rank int, p plan) (record, error) {
	var r record
	data, err := os.ReadFile(d.recordPath(rank))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read rank %d's times: %w", rank, err)
	}
	for _, times := range [][][]float64{r.Batches, r.Distances} {
		if len(times) != len(p.steps) || slices.ContainsFunc(times, func(b []float64) bool { return len(b) != p.batches }) {
			return r, fmt.Errorf("rank %d did not time %d batches of %d steps", rank, p.batches, len(p.steps))
		}
	}
	return r, nil
}
