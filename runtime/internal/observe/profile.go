package observe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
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
// The methods note, interval and close do nothing on a nil profile.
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
	if err := p.createFile(); err != nil {
		r.Warn(fmt.Sprintf("rank %d writes no profile, since %s cannot be used: %v", r.identity.Rank, param.ProfileDir, err))
		return
	}
	r.mu.Lock()
	r.profile = p
	r.mu.Unlock()

	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	if p.CompareClocks != nil {
		syncClock := func() { p.syncClock(ctx) }
		syncClock()
		p.workers.Go(func() { every(ctx, time.Duration(tuning.ClockSync.Value()), nil, syncClock) })
	}
	p.workers.Go(func() { every(ctx, time.Duration(tuning.ProfileFlush.Value()), p.flushSoon, p.flush) })
}

func (p *profile) createFile() error {
	if err := os.MkdirAll(p.Dir, 0o777); err != nil {
		return err
	}
	identity := &p.recorder.identity
	path := filepath.Join(p.Dir, fmt.Sprintf("%s.%d.json", identity.Job, identity.Rank))
	p.file.limit = p.MaxBytes
	return p.file.create(path, identity, p.JobStart)
}

// every calls f once in each period, and whenever sooner is signalled, until ctx ends.
func every(ctx context.Context, period time.Duration, sooner <-chan struct{}, f func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-sooner:
		}
		f()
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
	p.note("clock", "clock", object{"offset": micros(offset), "error": micros(2 * uncertainty)})
}

func micros(d time.Duration) float64 { return float64(d) / 1e3 }

// addCall records a span that has ended. Only the writer of s may call it.
func (p *profile) addCall(s *CallStats, span *Span, e *Entry, took time.Duration, failed bool) {
	call := event{stats: s, entry: *e, calls: 1, began: span.began, end: span.began + took, took: took}
	call.entry.failed = failed
	call.addGrowth(&span.before, &s.linkTotals)
	p.enqueue(func() { p.queue.pushCall(&call) })
	if failed {
		p.flush() // The program may be about to exit.
	}
}

// note records an instant.
func (p *profile) note(category, name string, args object) {
	now := Now()
	p.interval(&note{category, name, args}, now, now)
}

// interval records something that has ended.
func (p *profile) interval(n *note, began, end time.Duration) {
	if p != nil {
		p.enqueue(func() { p.queue.push(&event{note: n, began: began, end: end}, end) })
	}
}

// enqueue runs push under the lock, unless the trace has ended. It wakes the writer early if the queue is filling up.
func (p *profile) enqueue(push func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	push()
	if len(p.queue.events) == maxQueuedEvents/4 {
		select {
		case p.flushSoon <- struct{}{}:
		default:
		}
	}
}

// unfinished returns events for the recovery phases in progress, and for the calls that have been running for a while.
func (r *Recorder) unfinished() []event {
	var events []event
	r.mu.Lock()
	now := Now()
	comms := slices.Clone(r.comms)
	for _, c := range comms {
		if c.phase != nil {
			events = append(events, event{note: phaseNote(c.phase.Phase, c.phase), began: wallTime(c.phase.Time), end: now})
		}
	}
	r.mu.Unlock()

	add := func(s *CallStats, e *Entry, began, waited time.Duration) {
		took := now - began
		if began > 0 && took > maxMergedSpan {
			call := event{stats: s, entry: *e, began: began, end: now, took: took, unfinished: true}
			call.waited = min(waited, took)
			events = append(events, call)
		}
	}
	for _, c := range comms {
		if snap := c.Collectives.snapshot(); snap.current != nil {
			add(&c.Collectives, snap.current, snap.began, snap.waited)
		}
		for _, pending := range c.P2P.snapshot().pending {
			add(&c.P2P, &pending.Entry, pending.Since, now-pending.Since)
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
		last := instant(&note{"warning", "the trace ends here: " + err.Error(), nil})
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
