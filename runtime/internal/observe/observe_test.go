package observe

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/status"
)

func newStats(r *Recorder) *CallStats {
	return &r.Open(1, []int{0, 1}, []Path{SHM, SHM}, func() *fault.Error { return nil }).Collectives
}

func TestEveryCollectiveHasACounter(t *testing.T) {
	for _, c := range tuning.Collectives() {
		if c >= maxKinds {
			t.Errorf("%v is number %d", c, c)
		}
	}
}

func TestProfileUsesRankZerosClock(t *testing.T) {
	const ahead = -time.Hour
	dir, r := t.TempDir(), NewRecorder(nil, status.Report{Rank: 1})
	r.Joined("job")
	began := Now()
	r.StartProfile(ProfileConfig{Dir: dir, MaxBytes: 1 << 20, JobStart: began + ahead, CompareClocks: func(context.Context) (offset, uncertainty time.Duration, err error) {
		return ahead, time.Millisecond, nil
	}})
	r.Mark("now")
	elapsed := Now() - began
	r.Close()
	var events []struct {
		Name string
		TS   float64
	}
	text, _ := os.ReadFile(filepath.Join(dir, "job.1.json"))
	if err := json.Unmarshal(text, &events); err != nil {
		t.Fatal(err)
	}
	if mark := events[len(events)-1]; mark.Name != "now" || mark.TS < 0 || mark.TS > micros(elapsed) {
		t.Errorf("after %v, got %+v", elapsed, mark)
	}
}

func TestProfileHasThePhaseInProgress(t *testing.T) {
	dir, r := t.TempDir(), NewRecorder(nil, status.Report{})
	r.Joined("job")
	r.StartProfile(ProfileConfig{Dir: dir, MaxBytes: 1 << 20})
	c := newStats(r).comm
	c.RecordPhase(status.Recovery{Phase: "first"}, false)
	c.RecordPhase(status.Recovery{Phase: "stuck"}, false)
	r.Close()
	text, _ := os.ReadFile(filepath.Join(dir, "job.0.json"))
	for _, phase := range []string{"first", "stuck"} {
		if !strings.Contains(string(text), `"tid":2,"cat":"recovery","name":"`+phase) {
			t.Errorf("%s is not on the first thread of calls in %s", phase, text)
		}
	}
}

func TestLogSaysThatASendHasFailed(t *testing.T) {
	var text strings.Builder
	logs.Logger.Store(slog.New(slog.NewTextHandler(&text, nil)))
	defer logs.Logger.Store(nil)
	log := logs.New(logs.Settings{Debug: "INFO", Subsystems: []string{string(logs.P2P)}})
	s := &newStats(NewRecorder(log, status.Report{})).comm.P2P
	s.Trace(new(Span), &Entry{Call: plan.CallWord(0, 1, tuning.Send, 0, 0)}, 0, Outcome{Failed: true, Awaited: AnyPeer})
	if !strings.Contains(text.String(), "send with rank 1 failed") {
		t.Errorf("got %s", text.String())
	}
}

// A call that is not timed takes a fast path, which must count as Leave does.
func TestFastPathCountsLikeLeave(t *testing.T) {
	fast, plain := newStats(NewRecorder(nil, status.Report{})), newStats(NewRecorder(nil, status.Report{}))
	for seq := range uint32(20) {
		for _, m := range []*CallStats{fast, plain} {
			m.Prepare(tuning.Reduce, 40)
			*m.span.sample = timeSample{active: 100 * seq, bucket: bucketOf(100 * time.Duration(seq)), untimedLeft: 1}
			m.Enter(&plan.Signature{Call: plan.CallWord(seq, 0, tuning.Reduce, 0, 0)})
		}
		plain.Leave(false)
		if !fast.TryLeaveFast() {
			t.Fatal("the fast path was not taken")
		}
	}
	if fast.kinds.of(tuning.Reduce).counter != plain.kinds.of(tuning.Reduce).counter || fast.entries != plain.entries || fast.ended != 20 {
		t.Errorf("got %+v, want %+v", fast.comm.Counters(), plain.comm.Counters())
	}
}

func TestCallsAreMergedOnlyAfterABurst(t *testing.T) {
	var q eventQueue
	stats := newStats(NewRecorder(nil, status.Report{}))
	push := func(seq uint32, bytes int) {
		entry := Entry{Call: plan.CallWord(seq, 0, tuning.AllReduce, 0, 0), Bytes: bytes}
		now := time.Hour + time.Duration(seq)
		q.push(&event{stats: stats, entry: entry, calls: 1, began: now, end: now + 1, took: 1, linkTotals: linkTotals{waited: 1}})
	}
	const calls = 2 * burstEvents
	for seq := range uint32(calls) {
		push(seq, 8)
	}
	push(calls, 16)
	events := q.take(nil)
	// The bucket refills a little meanwhile, so one more call gets an event. The rest of its size are merged into that.
	if len(events) != burstEvents+2 {
		t.Fatalf("got %d events, want %d", len(events), burstEvents+2)
	}
	merged := events[burstEvents]
	if merged.calls != calls-burstEvents || merged.took != calls-burstEvents || merged.waited != calls-burstEvents {
		t.Errorf("the merged event is %+v", merged)
	}
	if other := events[burstEvents+1]; other.calls != 1 || other.entry.Bytes != 16 {
		t.Errorf("the call of another size is %+v", other)
	}
}

// BenchmarkRecorder measures what the flight recorder and the counters add to a
// small call, both when it repeats the last call and when it does not.
func BenchmarkRecorder(b *testing.B) {
	for _, name := range []string{"repeated", "changing"} {
		b.Run(name, func(b *testing.B) {
			m, changing := newStats(NewRecorder(nil, status.Report{})), name == "changing"
			sig := plan.Signature{Data: plan.DataWord(2, dtype.F32, dtype.Sum), Call: plan.CallWord(0, 0, tuning.AllReduce, tuning.OneShot, tuning.LL)}
			for i := range b.N {
				if changing || i == 0 {
					m.Prepare(tuning.AllReduce, 8+i&64)
				}
				if m.Enter(&sig) {
					m.StartClock()
				}
				m.AddSHMBytes(8)
				m.AddSHMBytes(8)
				if !m.TryLeaveFast() {
					m.Leave(false)
				}
			}
		})
	}
}

// BenchmarkWriter measures the background work for one event of a profile. At most one comes in each profile-merge-period.
func BenchmarkWriter(b *testing.B) {
	var f traceFile
	if err := f.create(&ProfileConfig{Dir: b.TempDir(), MaxBytes: math.MaxInt64}, &status.Report{}); err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	entry := Entry{Data: plan.DataWord(2, dtype.F32, dtype.Sum), Call: plan.CallWord(1, 0, tuning.AllReduce, tuning.OneShot, tuning.LL), Bytes: 8}
	events := slices.Repeat([]event{{stats: newStats(NewRecorder(nil, status.Report{})), entry: entry, calls: 9}}, 1000)
	for left := b.N; left > 0; left -= len(events) {
		if err := f.write(events[:min(left, len(events))], nil, 0); err != nil {
			b.Fatal(err)
		}
	}
}
