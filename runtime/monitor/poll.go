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
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
)

// poll is one round of status requests to all ranks.
type poll struct {
	prefix  string // of the IDs of the wanted jobs
	timeout time.Duration
	asking  sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*responses
}

// responses holds what the ranks of one job have answered.
type responses struct {
	byRank  map[int]response
	relayed bool // a rank has been chosen to relay
}

type response struct {
	statusserver.Response
	received time.Time
}

// record stores a rank's response. It returns true for the first response of a job that has a report, whose rank
// is then asked to relay.
func (p *poll) record(job string, resp statusserver.Response) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := p.jobs[job]
	if all == nil {
		all = &responses{byRank: map[int]response{}}
		p.jobs[job] = all
	}
	all.byRank[resp.Rank] = response{resp, time.Now()}
	first = resp.Report != nil && !all.relayed
	all.relayed = all.relayed || first
	return first
}

// relay asks the rank that sent resp to poll the ranks that the monitor cannot reach itself. direct lists the
// ranks that it can reach, in ascending order.
func (p *poll) relay(ctx context.Context, job string, resp statusserver.Response, dial statusserver.DialFunc, direct []int) {
	var others []int
	for rank := range min(resp.Report.Size, maxRanks) {
		if _, found := slices.BinarySearch(direct, rank); !found {
			others = append(others, rank)
		}
	}
	if len(others) > 0 && !resp.Report.Joining {
		statusserver.Relay(ctx, dial, others, p.timeout, func(resp statusserver.Response) { p.record(job, resp) })
	}
}

// local polls this user's jobs that have a rank on this host.
func (p *poll) local(ctx context.Context) error {
	const maxConcurrent = 256
	jobs, err := statusserver.ListLocal()
	if err != nil {
		return fmt.Errorf("%w: this host's jobs cannot be listed: %w", errcode.System, err)
	}
	maps.DeleteFunc(jobs, func(job string, _ []int) bool { return !strings.HasPrefix(job, p.prefix) })
	slots := make(chan struct{}, maxConcurrent)
	for job, ranks := range jobs {
		for _, rank := range ranks {
			slots <- struct{}{}
			p.asking.Go(func() {
				dial := statusserver.DialLocal(job, rank)
				resp, _ := statusserver.Poll(ctx, dial, rank, p.timeout) // The response describes the error.
				<-slots
				if p.record(job, resp) {
					p.relay(ctx, job, resp, dial, ranks)
				}
			})
		}
	}
	p.asking.Wait()
	return nil
}

// remote polls the jobs whose status servers listen at the given addresses.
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
	const unknownRank = -1
	errs := make([]error, len(addresses))
	for i, address := range addresses {
		p.asking.Go(func() {
			dial := statusserver.DialAddress(address, key)
			resp, err := statusserver.Poll(ctx, dial, unknownRank, p.timeout)
			if err != nil {
				errs[i] = addressError(address, err)
			} else if strings.HasPrefix(resp.Report.Job, p.prefix) && p.record(resp.Report.Job, resp) {
				p.relay(ctx, resp.Report.Job, resp, dial, []int{resp.Rank})
			}
		})
	}
	p.asking.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

func addressError(address string, err error) error {
	hint := fmt.Sprintf("is that the %s of a running job?", param.MonitorAddr)
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return fmt.Errorf("%w: at %s: %s", refusal.Code, address, refusal.Message)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		hint = "its rank may be stopped, so try another host of the job"
	}
	return fmt.Errorf("%w: no rank answers at %s (%w): %s", errcode.Remote, address, err, hint)
}
