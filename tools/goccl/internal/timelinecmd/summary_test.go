package timelinecmd

import (
	"slices"
	"strings"
	"testing"
)

func TestStragglers(t *testing.T) {
	for name, c := range map[string]struct {
		make func() *job
		want []int
	}{
		"all alike":           {func() *job { return newJob("aaaa").steps(90, 91, 90, 92) }, nil},
		"one late":            {func() *job { return newJob("aaaa").steps(50, 51, 90, 50) }, []int{2}},
		"one of two":          {func() *job { return newJob("aa").steps(90, 50) }, []int{0}},
		"a host, worst first": {func() *job { return newJob("aabb").steps(50, 50, 80, 90) }, []int{3, 2}},
		"one early":           {func() *job { return newJob("aaaa").steps(90, 10, 90, 90) }, nil},
		"alone":               {func() *job { return newJob("a").steps(90) }, nil},
		"each in turn": {func() *job {
			j := newJob("aaaa")
			for i := range 32 {
				step, rank, at := i/4, i%4, 10.0
				if step%4 == rank {
					at = 90
				}
				j.call(rank, step+1, float64(100*step)+at, float64(100*step+100))
			}
			return j
		}, nil},
		"one time slice": {func() *job {
			j := newJob("aa")
			j.call(0, 1, 1, 9)
			j.call(1, 1, 8, 9)
			return j
		}, nil},
		"within the clocks' error": {func() *job {
			j := newJob("ab").steps(50, 90)
			j.instant(1, "clock", "clock", 0, object{"error": 40_000})
			return j
		}, nil},
		"held up on another communicator": {func() *job {
			j := newJob("aaaa")
			j.call(2, 1, 0, 90, object{"comm": "half"})
			j.call(3, 1, 89, 90, object{"comm": "half"})
			for rank, at := range []float64{0, 0, 90, 90} {
				j.call(rank, 1, at, 100)
			}
			return j
		}, []int{3}},
		"late for a root that has gone on": {func() *job {
			j := newJob("aa")
			j.span(0, "collective", "broadcast", 1, 2, object{"comm": "0", "seq": 1})
			j.span(1, "collective", "broadcast", 90, 91, object{"comm": "0", "seq": 1})
			return j
		}, nil},
		"merged differently": {func() *job {
			j := newJob("aa")
			j.call(0, 1, 0, 100, object{"calls": 100, "moving": 95_000})
			j.call(1, 1, 0, 40, object{"calls": 40, "moving": 4000})
			j.call(1, 41, 40, 100, object{"calls": 60, "moving": 6000})
			return j
		}, []int{1}},
	} {
		var got []int
		for _, r := range summarize(t, save(t, c.make())).Stragglers {
			got = append(got, r.Rank)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestStragglerTextHasItsNumbers(t *testing.T) {
	contains(t, output(t, save(t, newJob("aab").steps(50, 50, 90))),
		"rank 2 on b kept others waiting for 400 ms, 40.0% of its time, and came last to 10 of 10 collectives")
}

func TestShareIsFlaggedOverThirtyPercent(t *testing.T) {
	for arrival, high := range map[float64]bool{71: false, 70: false, 69: true} {
		c := summarize(t, save(t, newJob("aa").steps(arrival, arrival))).Communication
		near(t, "the share", c.Total, 1-arrival/100)
		if c.High != high {
			t.Errorf("got %+v", c)
		}
	}
}

func TestShareCountsOverlapsOnceAndGapsNever(t *testing.T) {
	j := newJob("a")
	j.call(0, 1, 0, 20, object{"between": 20_000})
	j.span(0, "transfer", "send", 10, 30, object{"comm": "0", "peer": 0})
	j.call(0, 2, 50, 100, object{"calls": 10, "moving": 4000, "wait": 6000})
	s := summarize(t, save(t, j))
	near(t, "the share", s.Communication.Total, 0.40)
	near(t, "the share between hosts", s.Communication.Between, 0.15)
	near(t, "the share within hosts", s.Communication.Within, 0.25)
	near(t, "the calls", float64(s.Ranks[0].Calls), 12)
}

func TestBandwidthLeavesOutWaitingAndFailures(t *testing.T) {
	j := newJob("aa")
	for i, took := range []float64{1, 2, 40} {
		at := float64(100 * i)
		j.call(0, i+1, at, at+50+took, object{"bytes": 4_000_000})
		j.call(1, i+1, at+50, at+50+took, object{"bytes": 4_000_000})
	}
	j.call(0, 4, 300, 301, object{"bytes": 8})
	j.call(0, 5, 400, 401, object{"bytes": 64, "state": "failed"})
	rows := summarize(t, save(t, j)).Bandwidth
	if len(rows) != 2 || rows[0].MaxBytes != 8 || rows[1].Calls != 3 || rows[1].Ranks != 2 {
		t.Fatalf("got %+v", rows)
	}
	near(t, "the median", rows[1].Time, 2000)
	near(t, "the bandwidth", rows[1].Rate, 2)
}

// lose adds a recovery that ends as given, unless that is empty.
func (j *job) lose(rank int, lost string, at, took float64, end string) {
	args := object{"comm": "0", "lost": lost, "cause": "rank " + lost + " exited"}
	j.span(rank, "recovery", "detection", at, at+1, args)
	j.span(rank, "recovery", "isolation", at+1, at+took, args)
	if end != "" {
		j.instant(rank, "recovery", end, at+took, args)
	}
}

func TestRecoveryLog(t *testing.T) {
	j := newJob("aaaa")
	j.lose(0, "3", 100, 5, "normal")
	j.lose(1, "3", 101, 7, "normal")
	j.lose(0, "2", 500, 3, "abandoned")
	j.lose(1, "2", 501, 2, "")
	dir := save(t, j)
	contains(t, output(t, dir),
		"2026-01-31T09:30:00.100Z  +0.100 s  communicator 0 lost rank 3: normal after 8.00 ms on ranks 0-1\n",
		"detection 1.00 ms, isolation 6.00 ms\n", "cause: rank 3 exited\n",
		"lost rank 2: abandoned after 3.00 ms on rank 0\n", "lost rank 2: unfinished after 2.00 ms on rank 1\n")
	for since, want := range map[string]int{"+107ms": 3, "+109ms": 2} {
		if got := summarize(t, dir, "--since", since).Recoveries; len(got) != want {
			t.Errorf("since %s there are %d recoveries, want %d", since, len(got), want)
		}
	}
}

func TestIncompleteCallsAndWarningsAreListedOnce(t *testing.T) {
	j := newJob("aaa").steps(90, 90, 90)
	for rank := range 2 {
		j.call(rank, 11, 1000, 3000, object{"state": "unfinished"})
		j.instant(rank, "warning", "rank 2 is late", 2000, nil)
		j.instant(rank, "dropped", "dropped", 2000, object{"events": 4})
	}
	j.span(2, "transfer", "recv", 1000, 2000, object{"comm": "0", "peer": 1, "state": "failed"})
	contains(t, output(t, save(t, j)),
		"all-reduce #11 of communicator 0: unfinished after 2.00 s on ranks 0-1; not seen on rank 2\n",
		"It includes calls that did not complete", "but all-reduce #11 was not seen on rank 2.\n",
		"recv with rank 1 of communicator 0: failed after 1.00 s on rank 2\n",
		"+2.000 s  ranks 0-1: rank 2 is late\n", "dropped 8 events on ranks 0-1")
}

// halo adds ten steps of a ring, or of a line, in which each rank computes for its time and then exchanges with
// both neighbours. An exchange ends when both have entered theirs.
func (j *job) halo(ring bool, compute ...float64) *job {
	n := len(compute)
	ends := make([]float64, n)
	for range 10 {
		arrivals := make([]float64, n)
		for rank := range n {
			arrivals[rank] = ends[rank] + compute[rank]
		}
		for rank, at := range arrivals {
			left, right := (rank+n-1)%n, (rank+1)%n
			if !ring && rank == 0 {
				left = right
			} else if !ring && rank == n-1 {
				right = left
			}
			last := left
			if arrivals[right] > arrivals[left] {
				last = right
			}
			wait := max(arrivals[last]-at, 0)
			ends[rank] = at + wait + 0.01
			j.span(rank, "transfer", "send-recv", at, ends[rank], object{"comm": "0", "bytes": 8, "awaited": last, "wait": wait * 1e3, "moving": 10})
		}
	}
	return j
}

func TestWaitsInTransfersAreFollowedToTheSlowRank(t *testing.T) {
	for name, c := range map[string]struct {
		job    *job
		slow   int
		heldUp []int
	}{
		"ring": {newJob("aaaaaa").halo(true, 1, 1, 50, 1, 1, 1), 2, []int{0, 1, 3, 4, 5}},
		// Here the slow rank's neighbours keep their own neighbours waiting for just as long as it keeps them.
		"half as fast": {newJob("aaaaaa").halo(true, 20, 20, 40, 20, 20, 20), 2, []int{0, 1, 3, 4, 5}},
		"line":         {newJob("aaaaa").halo(false, 20, 20, 20, 20, 50), 4, []int{0, 1, 2, 3}},
		"two ranks":    {newJob("aa").halo(true, 50, 1), 0, []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := save(t, c.job)
			s := summarize(t, dir)
			if len(s.Stragglers) != 1 || s.Stragglers[0].Rank != c.slow || !slices.Equal(s.Stragglers[0].HeldUp, c.heldUp) {
				t.Fatal(output(t, dir))
			}
			for _, r := range s.Ranks {
				if r.Late > r.Span || r.Rank != c.slow && r.Late > 1e3 {
					t.Errorf("rank %d is late by %v µs of %v", r.Rank, r.Late, r.Span)
				}
			}
			if text := output(t, dir); strings.Contains(text, "larger calls") {
				t.Error(text)
			}
		})
	}
}

func TestRanksAreHeldUpByTheWorstStraggler(t *testing.T) {
	s := summarize(t, save(t, newJob("aaaaaa").halo(false, 50, 1, 1, 20, 1, 1)))
	if len(s.Stragglers) != 2 || s.Stragglers[1].Rank != 3 || !slices.Equal(s.Stragglers[0].HeldUp, []int{1, 2, 3, 4, 5}) {
		t.Errorf("got %+v", s.Stragglers)
	}
}

func TestAnEvenHaloExchangeHasNoStraggler(t *testing.T) {
	contains(t, output(t, save(t, newJob("aaaa").halo(true, 20, 20, 20, 20))), "No rank is much later than the others.")
}

func TestAnOpenReceiveHidesNoStraggler(t *testing.T) {
	for name, args := range map[string]object{
		"started":              {"background": 600e3},
		"on another goroutine": {"wait": 600e3},
	} {
		j := newJob("aaaa").halo(true, 1, 1, 50, 1)
		j.span(2, "transfer", "recv", 0, 600, with(object{"comm": "0", "peer": 0}, args))
		j.span(0, "transfer", "send", 599, 600, object{"comm": "0", "peer": 2})
		s := summarize(t, save(t, j))
		if len(s.Stragglers) != 1 || s.Stragglers[0].Rank != 2 || name == "started" && s.Ranks[2].Communication.High {
			t.Errorf("%s: got %s", name, output(t, save(t, j)))
		}
	}
}

func TestTimeIsNotChargedToBothATransferAndACollective(t *testing.T) {
	j := newJob("aaaa")
	for rank := range 3 {
		j.call(rank, 1, 0, 101)
	}
	j.span(0, "transfer", "recv", 0, 100, object{"comm": "0", "peer": 3, "wait": 100e3})
	j.span(3, "transfer", "send", 99, 99, object{"comm": "0", "peer": 0})
	j.call(3, 1, 100, 101)
	near(t, "the lateness", summarize(t, save(t, j)).Ranks[3].Late, 100e3)
}

func TestOldTracesOfAHaloExchangeGetNoWrongAdvice(t *testing.T) {
	j := newJob("aaaa").halo(true, 1, 1, 50, 1)
	for _, events := range j.events {
		for _, e := range events {
			delete(e["args"].(object), "awaited")
		}
	}
	contains(t, output(t, save(t, j)), "so a rank may be slow", "do not show the ranks that sends and receives waited for")
}
