// Package monitor asks running jobs how they are, and says who holds them up.
// It works while a job hangs, and changes nothing in it. docs/observing.md is its manual.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
)

// Monitor looks at jobs. The zero Monitor finds this user's on this host. Its methods
// are safe from any goroutine; its fields must not change once one has been called.
type Monitor struct {
	// Addresses, if there are any, are asked instead. Each is a job's GOCCL_MONITOR_ADDR as
	// reached from here. The job's secret and GOCCL_TLS are read as a rank reads them.
	Addresses []string
	// Job, if it is set, leaves out the jobs whose ID does not start with it.
	Job string
	// Patience is how long a rank may take to answer. 0 stands for the threshold answer-time.
	Patience time.Duration

	mu   sync.Mutex
	last map[string]Job // by ID
}

// Look asks all ranks once, and returns their jobs in the order of their IDs. A rank that does not answer
// is marked, and is no error. Neither is an address that fails, as long as another works.
func (m *Monitor) Look(ctx context.Context) ([]Job, error) {
	if ctx == nil {
		return nil, fmt.Errorf("%w: the context is nil", errcode.InvalidArgument)
	}
	if m.Patience < 0 {
		return nil, fmt.Errorf("%w: the monitor's patience is %v", errcode.InvalidArgument, m.Patience)
	}
	p := &poll{prefix: m.Job, patience: cmp.Or(m.Patience, time.Duration(tuning.AnswerTime.Value())), jobs: map[string]*answers{}}
	ask := p.local
	if len(m.Addresses) > 0 {
		ask = func(ctx context.Context) error { return p.remote(ctx, m.Addresses) }
	}
	if err := ask(ctx); ctx.Err() != nil || err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	jobs, known := []Job{}, map[string]Job{}
	for _, id := range slices.Sorted(maps.Keys(p.jobs)) {
		if job, running := describe(id, p.jobs[id], m.last[id]); running {
			jobs = append(jobs, job)
			job.Ranks = slices.Clone(job.Ranks) // the caller may sort its own
			known[id] = job
		}
	}
	m.last = known
	return jobs, nil
}

// poll is one round of questions.
type poll struct {
	prefix   string
	patience time.Duration
	asking   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*answers
}

// answers are those of one job.
type answers struct {
	byRank  map[int]answer
	relayed bool
}

type answer struct {
	statusserver.Response
	came time.Time
}

// take keeps an answer. It reports true for the job's first that has a report.
func (p *poll) take(job string, a statusserver.Response) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := p.jobs[job]
	if all == nil {
		all = &answers{byRank: map[int]answer{}}
		p.jobs[job] = all
	}
	all.byRank[a.Rank] = answer{a, time.Now()}
	first = a.Report != nil && !all.relayed
	all.relayed = all.relayed || first
	return first
}

// relay has the rank that gave a ask all that are not among the ascending ranks that are asked directly.
func (p *poll) relay(ctx context.Context, job string, a statusserver.Response, dial statusserver.DialFunc, direct []int) {
	var others []int
	for rank := range min(a.Report.Size, mostRanks) {
		if _, found := slices.BinarySearch(direct, rank); !found {
			others = append(others, rank)
		}
	}
	if len(others) > 0 && !a.Report.Joining {
		statusserver.Relay(ctx, dial, others, p.patience, func(a statusserver.Response) { p.take(job, a) })
	}
}

func (p *poll) local(ctx context.Context) error {
	const mostAtOnce = 256
	jobs, err := statusserver.ListLocal()
	if err != nil {
		return fmt.Errorf("%w: this host's jobs cannot be listed: %w", errcode.System, err)
	}
	maps.DeleteFunc(jobs, func(job string, _ []int) bool { return !strings.HasPrefix(job, p.prefix) })
	turns := make(chan struct{}, mostAtOnce)
	for job, ranks := range jobs {
		for _, rank := range ranks {
			turns <- struct{}{}
			p.asking.Go(func() {
				dial := statusserver.DialLocal(job, rank)
				a := statusserver.Poll(ctx, dial, rank, p.patience)
				<-turns
				if p.take(job, a) {
					p.relay(ctx, job, a, dial, ranks)
				}
			})
		}
	}
	p.asking.Wait()
	return nil
}

func (p *poll) remote(ctx context.Context, addresses []string) error {
	values, err := config.Load(nil)
	if err != nil {
		return err
	}
	secret, err := values.Secret()
	if len(secret) == 0 {
		return cmp.Or(err, fmt.Errorf("%w: asking by address takes the job's secret: set %s or %s", errcode.InvalidUsage, param.Token, param.TokenFile))
	}
	key := statusserver.MonitorKey(secret, config.Get(values, param.TLS))
	errs := make([]error, len(addresses))
	for i, address := range addresses {
		p.asking.Go(func() {
			dial := statusserver.DialAddress(address, key)
			a, err := statusserver.FetchReport(ctx, dial, p.patience)
			if err != nil {
				errs[i] = unanswered(address, err)
			} else if strings.HasPrefix(a.Report.Job, p.prefix) && p.take(a.Report.Job, a) {
				p.relay(ctx, a.Report.Job, a, dial, []int{a.Rank})
			}
		})
	}
	if p.asking.Wait(); slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

func unanswered(address string, err error) error {
	hint := fmt.Sprintf("is that the %s of a running job?", param.MonitorAddr)
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return fmt.Errorf("%w: at %s: %s", refusal.Code, address, refusal.Message)
	} else if errors.Is(err, context.DeadlineExceeded) {
		hint = "its rank may be stopped, so try another host of the job"
	}
	return fmt.Errorf("%w: no rank answers at %s (%w): %s", errcode.Remote, address, err, hint)
}
