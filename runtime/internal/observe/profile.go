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

const (
	// backlog is the most events that wait for the writer. More are dropped and counted.
	backlog = 1 << 15
	// burst is how many events a rank may record at any pace before calls are merged.
	burst = 10_000
	// longestRun bounds the time that merged calls span.
	longestRun = time.Duration(tuning.ProfileMergeLimit)
)

// event is a call, a run of identical ones, or else a note.
type event struct {
	meter      *CallStats
	entry      Entry
	began, end time.Duration
	took       time.Duration
	sums
	calls      int
	unfinished bool

	note *note
}

type note struct {
	category, name string
	args           object
}

type object = map[string]any

// ProfileConfig says where and how a rank writes its trace.
type ProfileConfig struct {
	Dir      string
	MaxBytes int64         // bytes
	JobStart time.Duration // the job, by rank 0's Now
	// CompareClocks returns how far rank 0's clock is ahead, and the error of that. It is nil on rank 0's machine.
	CompareClocks func(context.Context) (offset, doubt time.Duration, err error)
}

// profile collects events, which a goroutine writes. The nil profile drops them.
type profile struct {
	ProfileConfig
	recorder *Recorder
	stop     context.CancelFunc
	stopped  sync.WaitGroup
	crowded  chan struct{}

	mu      sync.Mutex
	events  []event
	paid    time.Duration // the time that events have used up, at one for each pace
	dropped int
	offset  time.Duration
	full    bool // nothing more will be written

	writing sync.Mutex // taken before mu; guards the rest
	file    traceFile
	spare   []event
}

var pace = time.Duration(tuning.ProfileMergePeriod.Value())

// StartProfile comes between Joined and the first Open. A trace that cannot be written is a warning.
func (r *Recorder) StartProfile(settings ProfileConfig) {
	p := &profile{ProfileConfig: settings, recorder: r, file: traceFile{most: settings.MaxBytes}, crowded: make(chan struct{}, 1)}
	err := os.MkdirAll(p.Dir, 0o777)
	if err == nil {
		err = p.file.create(filepath.Join(p.Dir, fmt.Sprintf("%s.%d.json", r.identity.Job, r.identity.Rank)), &r.identity, p.JobStart)
	}
	if err != nil {
		r.Warn(fmt.Sprintf("rank %d writes no profile, since %s cannot be used: %v", r.identity.Rank, param.ProfileDir, err))
		return
	}
	r.mu.Lock()
	r.profile = p
	r.mu.Unlock()
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	if p.CompareClocks != nil {
		p.compare(ctx)
		p.stopped.Go(func() { every(ctx, time.Duration(tuning.ClockSync.Value()), nil, func() { p.compare(ctx) }) })
	}
	p.stopped.Go(func() { every(ctx, time.Duration(tuning.ProfileFlush.Value()), p.crowded, p.flush) })
}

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

// compare keeps the offset unless the new one shows it to be wrong, so that a busy network does not make it worse.
func (p *profile) compare(ctx context.Context) {
	offset, doubt, err := p.CompareClocks(ctx)
	if err != nil {
		return // rank 0 may have gone
	}
	p.mu.Lock()
	if (p.offset - offset).Abs() > doubt {
		p.offset = offset
	}
	offset = p.offset
	p.mu.Unlock()
	p.note("clock", "clock", object{"offset": micros(offset), "error": micros(2 * doubt)})
}

func micros(d time.Duration) float64 { return float64(d) / 1e3 }

func (p *profile) add(m *CallStats, s *Span, e *Entry, took time.Duration, failed bool) {
	p.mu.Lock()
	run := p.runFor(m, e, s.began, failed)
	if run == nil {
		if run = p.next(s.began); run != nil {
			run.meter, run.entry, run.began = m, *e, s.began
			run.entry.failed = failed
		}
	}
	if run != nil {
		run.end, run.took, run.calls = s.began+took, run.took+took, run.calls+1
		run.waited += m.waited - s.before.waited
		run.between += m.between - s.before.between
		for path := range run.moved {
			run.moved[path] += m.moved[path] - s.before.moved[path]
		}
	}
	p.mu.Unlock()
	if failed {
		p.flush() // the program may exit next
	}
}

// runFor returns the event that a call is to be merged into, if events come too fast. It needs p.mu.
func (p *profile) runFor(m *CallStats, e *Entry, now time.Duration, failed bool) *event {
	if p.paid < now || len(p.events) == 0 || failed {
		return nil
	}
	last := &p.events[len(p.events)-1]
	if last.meter != m || last.entry.Data != e.Data || uint32(last.entry.Call) != uint32(e.Call) || last.entry.Bytes != e.Bytes ||
		last.entry.failed || now < last.end || now-last.began > longestRun {
		return nil
	}
	return last
}

// next returns a new event, or nil if there is no room. It needs p.mu.
func (p *profile) next(now time.Duration) *event {
	switch n := len(p.events); {
	case p.full:
		return nil
	case n == backlog:
		p.dropped++
		return nil
	case n == backlog/4:
		select {
		case p.crowded <- struct{}{}:
		default:
		}
	}
	p.paid = min(max(p.paid, now-burst*pace)+pace, now+burst*pace)
	p.events = append(p.events, event{})
	return &p.events[len(p.events)-1]
}

// note records an instant.
func (p *profile) note(category, name string, args object) {
	now := Now()
	p.interval(&note{category, name, args}, now, now)
}

// interval records something that has ended.
func (p *profile) interval(n *note, began, end time.Duration) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.next(end); e != nil {
		e.note, e.began, e.end = n, began, end
	}
}

// unfinished returns the phases in progress, and the calls that have been running for a while.
func (r *Recorder) unfinished() (events []event) {
	r.mu.Lock()
	comms, now := slices.Clone(r.comms), Now()
	for _, c := range comms {
		if c.phase != nil {
			events = append(events, event{note: phaseNote(c.phase.Phase, c.phase), began: at(c.phase.Time), end: now})
		}
	}
	r.mu.Unlock()
	add := func(m *CallStats, e *Entry, began, waited time.Duration) {
		if began > 0 && now-began > longestRun {
			events = append(events, event{meter: m, entry: *e, began: began, end: now, took: now - began, sums: sums{waited: min(waited, now-began)}, unfinished: true})
		}
	}
	for _, c := range comms {
		if v := c.Collectives.view(); v.current != nil {
			add(&c.Collectives, v.current, v.began, v.waited)
		}
		for _, pending := range c.P2P.view().pending {
			add(&c.P2P, &pending.Entry, pending.Since, now-pending.Since)
		}
	}
	return events
}

func (p *profile) flush() {
	p.writing.Lock()
	p.mu.Lock()
	events, dropped, shift, full := p.events, p.dropped, p.offset-p.JobStart, p.full
	p.events, p.dropped = p.spare, 0
	p.mu.Unlock()
	if full {
		p.writing.Unlock()
		return
	}
	if now := Now(); dropped > 0 {
		events = append(events, event{began: now, end: now, note: &note{"dropped", "dropped", object{"events": dropped}}})
	}
	err := p.file.write(events, p.recorder.unfinished(), shift)
	if now := Now(); err == nil && p.file.size >= p.MaxBytes {
		err = fmt.Errorf("it has reached %s", param.ProfileMax)
		_ = p.file.write([]event{{began: now, end: now, note: &note{"warning", "the trace ends here: " + err.Error(), nil}}}, nil, shift)
	}
	clear(events)
	p.mu.Lock()
	p.spare, p.full = events[:0], err != nil
	p.mu.Unlock()
	p.writing.Unlock()
	if err != nil {
		p.recorder.Warn(fmt.Sprintf("the profile %s ends here: %v", p.file.Name(), err))
	}
}

func (p *profile) close() {
	if p == nil {
		return
	}
	p.stop()
	p.stopped.Wait()
	p.flush()
	p.mu.Lock()
	p.full = true
	p.mu.Unlock()
	_ = p.file.Close() // each write has been checked
}
