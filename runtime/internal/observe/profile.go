package observe

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/backoff"
)

// ProfileConfig says where and how a rank writes its trace.
type ProfileConfig struct {
	Dir      string
	MaxBytes int64
	// JobStart is when the job began, by rank 0's Now. The trace's times count from it.
	JobStart time.Duration
	// CompareClocks returns how far rank 0's clock is ahead of this rank's, and the
	// most by which that may be wrong. It is nil on rank 0's machine.
	CompareClocks func(context.Context) (offset, uncertainty time.Duration, err error)
}

// profile collects events, and has a goroutine write them to a trace file.
// The methods add and close do nothing on a nil profile.
type profile struct {
	ProfileConfig
	recorder  *Recorder
	stop      context.CancelFunc
	workers   sync.WaitGroup
	flushSoon chan struct{}

	mu     sync.Mutex // guards the next three fields
	queue  eventQueue
	offset time.Duration // how far rank 0's clock is ahead
	ended  bool          // whether the trace takes no more events

	writing sync.Mutex // guards the remaining fields; taken before mu
	file    traceFile
	spare   []event
}

// StartProfile starts writing a trace. It must be called after Joined and before the
// first Open. If the trace cannot be created, the rank gives a warning and goes on without.
func (r *Recorder) StartProfile(config ProfileConfig) {
	p := &profile{ProfileConfig: config, recorder: r, flushSoon: make(chan struct{}, 1)}
	if err := p.file.create(&config, &r.identity); err != nil {
		r.Warn(fmt.Sprintf("rank %d writes no profile, since %s cannot be used: %v", r.identity.Rank, param.ProfileDir, err))
		return
	}
	r.mu.Lock()
	r.profile = p
	r.mu.Unlock()

	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	if p.CompareClocks != nil {
		p.syncClock(ctx)
		p.workers.Go(func() {
			for backoff.Sleep(ctx, tuning.ClockSync.Duration()) {
				p.syncClock(ctx)
			}
		})
	}
	p.workers.Go(func() { p.keepFlushing(ctx) })
}

// keepFlushing flushes periodically, and whenever flushSoon is signalled, until ctx ends.
func (p *profile) keepFlushing(ctx context.Context) {
	ticker := time.NewTicker(tuning.ProfileFlush.Duration())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-p.flushSoon:
		}
		p.flush()
	}
}

// syncClock measures the offset to rank 0's clock. It keeps the old offset unless the
// measurement proves that wrong, so that a busy network cannot make a good one worse.
func (p *profile) syncClock(ctx context.Context) {
	offset, uncertainty, err := p.CompareClocks(ctx)
	if err != nil {
		return // Rank 0 may have exited.
	}
	p.mu.Lock()
	if (p.offset - offset).Abs() > uncertainty {
		p.offset = offset
	}
	offset = p.offset
	p.mu.Unlock()
	p.add(instant("clock", "clock", object{"offset": micros(offset), "error": micros(2 * uncertainty)}))
}

func micros(d time.Duration) float64 { return float64(d) / 1e3 }

// add queues an event, unless the trace has ended. It wakes the writer early if the queue is filling up.
func (p *profile) add(e event) {
	if p == nil {
		return
	}
	p.mu.Lock()
	if !p.ended {
		p.queue.push(&e)
	}
	filling := len(p.queue.events) == maxQueuedEvents/4
	p.mu.Unlock()
	if e.entry.failed && !e.cancelled {
		p.flush() // The program may be about to exit.
	} else if filling {
		select {
		case p.flushSoon <- struct{}{}:
		default:
		}
	}
}

// unfinished returns events for the recovery phases in progress, and for the calls that have been running for a while.
func (r *Recorder) unfinished() (events []event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := Now()
	for _, c := range r.comms {
		if c.phase != nil {
			events = append(events, phaseEvent(c.phase, c.phase, time.Now()))
		}
		for _, s := range c.stats() {
			_, running := s.snapshot()
			for _, call := range running {
				if took := now - call.began; call.began > 0 && took > maxMergedSpan {
					e := event{stats: s, entry: call.Entry, began: call.began, end: now, took: took, unfinished: true, awaited: -1}
					if call.background {
						e.background = took
					} else {
						e.waited = min(call.waited, took)
					}
					events = append(events, e)
				}
			}
		}
	}
	return events
}

// flush writes the queued events. If that fails, or the file has reached its limit, the trace ends with a warning.
func (p *profile) flush() {
	if err := p.writeQueue(); err != nil {
		p.recorder.Warn(fmt.Sprintf("the profile %s ends here: %v", p.file.Name(), err))
	}
}

func (p *profile) writeQueue() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	if p.ended {
		p.mu.Unlock()
		return nil
	}
	events := p.queue.take(p.spare)
	shift := p.offset - p.JobStart
	p.mu.Unlock()

	err := p.file.write(events, p.recorder.unfinished(), shift)
	if err == nil && p.file.size >= p.MaxBytes {
		err = fmt.Errorf("it has reached %s", param.ProfileMax)
		last := instant("warning", "the trace ends here: "+err.Error(), nil)
		_ = p.file.write([]event{last}, nil, shift) // The trace ends whether or not this succeeds.
	}
	clear(events)
	p.spare = events[:0]
	if err != nil {
		p.end()
	}
	return err
}

func (p *profile) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
}

func (p *profile) close() {
	if p == nil {
		return
	}
	p.stop()
	p.workers.Wait()
	p.flush()
	p.end()
	_ = p.file.Close() // Each write has been checked.
}
