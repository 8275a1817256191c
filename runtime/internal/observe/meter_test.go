package observe

import (
	"context"
	"encoding/json"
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
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/status"
)

func meterOf(r *Recorder) *CallStats {
	return &r.Open(1, []int{0, 1}, []Path{SHM, SHM}, func() *fault.Error { return nil }).Collectives
}

func TestEveryCollectiveHasACounter(t *testing.T) {
	for _, c := range tuning.Collectives() {
		if c >= kinds {
			t.Errorf("%v is number %d", c, c)
		}
	}
}

func TestProfileUsesRankZerosClock(t *testing.T) {
	const ahead = -time.Hour
	dir, r := t.TempDir(), NewRecorder(nil, status.Report{Rank: 1})
	r.Joined("job")
	began := Now()
	r.StartProfile(ProfileConfig{Dir: dir, MaxBytes: 1 << 20, JobStart: began + ahead, CompareClocks: func(context.Context) (offset, doubt time.Duration, err error) {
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
	c := meterOf(r).comm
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

// A call that is not timed takes a short cut, which must count as the plain way does.
func TestShortCutCountsAlike(t *testing.T) {
	quick, plain := meterOf(NewRecorder(nil, status.Report{})), meterOf(NewRecorder(nil, status.Report{}))
	for seq := range uint32(20) {
		for _, m := range []*CallStats{quick, plain} {
			m.Prepare(tuning.Reduce, 40)
			*m.span.sample = sample{moving: 100 * seq, bucket: bucketOf(100 * time.Duration(seq)), untimed: 1}
			m.Enter(&plan.Signature{Call: plan.CallWord(seq, 0, tuning.Reduce, 0, 0)})
		}
		if plain.Leave(false); !quick.TryLeaveFast() {
			t.Fatal("it has no short cut")
		}
	}
	if quick.counters != plain.counters || quick.entries != plain.entries || quick.ended != 20 {
		t.Errorf("got %+v, want %+v", quick.comm.Counters(), plain.comm.Counters())
	}
}

// BenchmarkRecorder is what the flight recorder and the counters add to a small call: to one like the last, and to another.
func BenchmarkRecorder(b *testing.B) {
	for _, name := range []string{"repeated", "changing"} {
		b.Run(name, func(b *testing.B) {
			m, changing := meterOf(NewRecorder(nil, status.Report{})), name == "changing"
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

// BenchmarkWriter is the background work for one event of a profile. At most one comes in each profile-merge-period.
func BenchmarkWriter(b *testing.B) {
	var f traceFile
	if err := f.create(filepath.Join(b.TempDir(), "trace"), &status.Report{}, 0); err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	entry := Entry{Data: plan.DataWord(2, dtype.F32, dtype.Sum), Call: plan.CallWord(1, 0, tuning.AllReduce, tuning.OneShot, tuning.LL), Bytes: 8}
	events := slices.Repeat([]event{{meter: meterOf(NewRecorder(nil, status.Report{})), entry: entry, calls: 9}}, 1000)
	f.most = math.MaxInt64
	for left := b.N; left > 0; left -= len(events) {
		if err := f.write(events[:min(left, len(events))], nil, 0); err != nil {
			b.Fatal(err)
		}
	}
}
