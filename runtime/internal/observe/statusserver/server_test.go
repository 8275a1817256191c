package statusserver

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/status"
)

func registered(t *testing.T, job string, rank int, ahead time.Duration) *Server {
	t.Helper()
	d := New(rank, func() status.Report { return status.Report{Rank: rank} })
	d.now = func() time.Duration { return observe.Now() + ahead }
	t.Cleanup(d.Close)
	if err := d.Register(job, 3, nil); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestCompareClocks(t *testing.T) {
	const ahead = 90 * time.Minute
	job := rand.Text()
	registered(t, job, 0, ahead)
	if offset, uncertainty, err := CompareClocks(t.Context(), DialLocal(job, 0)); err != nil || (offset-ahead).Abs() > uncertainty+1 {
		t.Errorf("got %v ± %v, %v", offset, uncertainty, err)
	}
}

func TestRelayAnswersForEveryRankAsked(t *testing.T) {
	job := rand.Text()
	registered(t, job, 0, 0)
	registered(t, job, 2, 0)
	if jobs, err := ListLocal(); control.HostWide && (err != nil || !slices.Equal(jobs[job], []int{0, 2})) {
		t.Errorf("found %v, %v", jobs[job], err)
	}
	responses := map[int]Response{}
	Relay(t.Context(), DialLocal(job, 0), []int{1, 2, 3}, time.Minute, func(response Response) { responses[response.Rank] = response })
	if !responses[1].Gone || responses[2].Report == nil || responses[2].Report.Rank != 2 || responses[3].Problem != "rank 0 knows no rank 3" {
		t.Errorf("got %+v", responses)
	}
}
