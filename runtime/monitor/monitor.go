// Package monitor polls the ranks of running jobs for their status, and names the ranks that hold a job up.
// It works while a job hangs, and changes nothing in it. docs/observing.md is its manual.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
)

// Monitor polls jobs. The zero Monitor finds this user's jobs on this host. Its methods
// are safe from any goroutine; its fields must not change once one has been called.
type Monitor struct {
	// Addresses, if there are any, are polled instead of this host's jobs.
	// Each is a job's GOCCL_MONITOR_ADDR as reached from here.
	// The job's secret and GOCCL_TLS are read as a rank reads them.
	Addresses []string
	// Job, if it is set, leaves out the jobs whose ID does not start with it.
	Job string
	// Patience is how long a rank may take to answer. Zero selects the threshold answer-time.
	Patience time.Duration

	mu   sync.Mutex
	last map[string]Job // the result of the previous Look, by ID
}

// Look polls every rank once, and returns the jobs in the order of their IDs. A rank that does not answer has
// the state Silent, and is not an error. An address that fails is an error only if all addresses fail.
func (m *Monitor) Look(ctx context.Context) ([]Job, error) {
	if ctx == nil {
		return nil, fmt.Errorf("%w: the context is nil", errcode.InvalidArgument)
	}
	if m.Patience < 0 {
		return nil, fmt.Errorf("%w: the monitor's Patience is %v, but must not be negative", errcode.InvalidArgument, m.Patience)
	}
	p := &poll{prefix: m.Job, timeout: cmp.Or(m.Patience, time.Duration(tuning.AnswerTime.Value())), jobs: map[string]*responses{}}
	var err error
	if len(m.Addresses) > 0 {
		err = p.remote(ctx, m.Addresses)
	} else {
		err = p.local(ctx)
	}
	if ctx.Err() != nil || err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	jobs, known := []Job{}, map[string]Job{}
	for _, id := range slices.Sorted(maps.Keys(p.jobs)) {
		if job, alive := buildJob(id, p.jobs[id], m.last[id]); alive {
			jobs = append(jobs, job)
			job.Ranks = slices.Clone(job.Ranks) // the caller may reorder the slice that it gets
			known[id] = job
		}
	}
	m.last = known
	return jobs, nil
}
