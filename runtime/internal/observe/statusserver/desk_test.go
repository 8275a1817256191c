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

func seated(t *testing.T, job string, rank int, ahead time.Duration) *Server {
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
	seated(t, job, 0, ahead)
	if offset, doubt, err := CompareClocks(t.Context(), DialLocal(job, 0)); err != nil || (offset-ahead).Abs() > doubt+1 {
		t.Errorf("got %v ± %v, %v", offset, doubt, err)
	}
}

func TestRelayAnswersForEveryRankAsked(t *testing.T) {
	job := rand.Text()
	seated(t, job, 0, 0)
	seated(t, job, 2, 0)
	if jobs, err := ListLocal(); control.HostWide && (err != nil || !slices.Equal(jobs[job], []int{0, 2})) {
		t.Errorf("found %v, %v", jobs[job], err)
	}
	answers := map[int]Response{}
	Relay(t.Context(), DialLocal(job, 0), []int{1, 2, 3}, time.Minute, func(a Response) { answers[a.Rank] = a })
	if !answers[1].Gone || answers[2].Report == nil || answers[2].Report.Rank != 2 || answers[3].Problem != "rank 0 knows no rank 3" {
		t.Errorf("got %+v", answers)
	}
}
