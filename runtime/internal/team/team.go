package team

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
)

const (
	// apart separates words with different writers, since CPUs fetch cache lines in pairs.
	apart = 2 * memops.Line
	// spinsPerCheck keeps the clock and the scheduler out of short waits.
	spinsPerCheck = 256
)

// announcement has the number of a job above partsBits, and the count of its parts below.
type announcement uint64

const partsBits = 8

func (a announcement) number() uint64 { return uint64(a) >> partsBits }
func (a announcement) parts() int     { return int(a % (1 << partsBits)) }

// shared is the process's team.
var shared struct {
	// A leader has the team while it holds this flag.
	taken atomic.Bool
	_     [apart]byte
	// The leader writes job before it stores announced. A helper reads job only while it has claimed a part.
	announced atomic.Uint64
	job       Job
	_         [apart]byte
	// helpers is indexed by part. The first is unused.
	helpers [tuning.MaxThreads]helper
}

// helper does the same part of every job, so that its cache keeps the same part of a buffer that is reused.
type helper struct {
	// claimed is the number of the last job whose part the helper or the leader has taken on, and done that of the last that the helper has finished.
	claimed, done atomic.Uint64
	running       atomic.Bool
	// run is kept so that starting the goroutine does not allocate. It belongs to the leader.
	run func()
	_   [apart]byte
}

// Run does all parts of a job, which are at most tuning.MaxThreads, and returns when they are done.
func Run(job Job, parts int) {
	if parts == 1 || !shared.taken.CompareAndSwap(false, true) {
		for index := range parts {
			job.RunPart(index, parts)
		}
		return
	}
	number := announcement(shared.announced.Load()).number() + 1
	shared.job = job
	shared.announced.Store(number<<partsBits | uint64(parts))
	for index := 1; index < parts; index++ {
		shared.helpers[index].start(index)
	}
	job.RunPart(0, parts)
	for index := parts - 1; index > 0; index-- {
		if h := &shared.helpers[index]; h.claim(number) {
			job.RunPart(index, parts)
			h.done.Store(number)
		}
	}
	for index := 1; index < parts; index++ {
		shared.helpers[index].await(number)
	}
	shared.job = nil
	shared.taken.Store(false)
}

// start starts the goroutine unless it is running. One that is just ending misses the job, and the leader then does its part.
func (h *helper) start(index int) {
	if h.running.Load() {
		return
	}
	if h.run == nil {
		h.run = func() { h.serve(index) }
	}
	h.running.Store(true)
	go h.run()
}

// claim reports whether the caller is the first to take on this helper's part of a job.
func (h *helper) claim(number uint64) bool {
	last := h.claimed.Load()
	return last < number && h.claimed.CompareAndSwap(last, number)
}

// await returns when a claimed part is done. It yields now and then, in case the helper has been preempted.
func (h *helper) await(number uint64) {
	for spins := 1; h.done.Load() != number; spins++ {
		memops.Relax()
		if spins%(spinsPerCheck*spinsPerCheck) == 0 {
			runtime.Gosched()
		}
	}
}

// serve does one part of each job that has so many, until there has been none for a while.
func (h *helper) serve(index int) {
	defer h.running.Store(false)
	var idleSince time.Time
	for spins := 1; ; spins++ {
		if a := announcement(shared.announced.Load()); index < a.parts() && h.claim(a.number()) {
			shared.job.RunPart(index, a.parts())
			h.done.Store(a.number())
			spins = 0
			continue
		}
		memops.Relax()
		switch {
		case spins == spinsPerCheck:
			idleSince = time.Now()
		case spins%spinsPerCheck == 0 && time.Since(idleSince) > tuning.HelperIdleTime.Duration():
			return
		}
	}
}
