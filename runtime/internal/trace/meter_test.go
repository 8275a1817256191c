package trace

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/status"
)

func meterOf(r *Recorder) *Meter {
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
	r.StartProfile(Profile{Dir: dir, Most: 1 << 20, Began: began + ahead, Compare: func(context.Context) (offset, doubt time.Duration, err error) {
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

// BenchmarkRecorder is all that the flight recorder and the counters add to a small call.
func BenchmarkRecorder(b *testing.B) {
	m, sig := meterOf(NewRecorder(nil, status.Report{})), plan.Signature{Data: plan.DataWord(2, dtype.F32, dtype.Sum)}
	for seq := uint32(1); b.Loop(); seq++ {
		sig.Call = plan.CallWord(seq, 0, tuning.AllReduce, tuning.OneShot, tuning.LL)
		m.Enter(&sig, 8)
		m.Share(8)
		m.Share(8)
		m.Leave(false)
	}
}
