package detector

import (
	"slices"
	"testing"
	"time"
)

const (
	timeout = 8 * time.Second
	period  = time.Second
)

// harness drives the Detector of rank 0. Its peers answer at once unless they are silent.
type harness struct {
	*Detector
	now, wake time.Duration
	paths     map[int]Path // Connected if absent
	silent    []int
	// answerOthers says that the silent peers answer indirect probes.
	answerOthers bool
	sent         []Envelope
	dials        []time.Duration
}

func newHarness(machines ...int) *harness {
	h := &harness{wake: 1, paths: map[int]Path{}}
	h.Detector = New(Config{Machines: machines, IndirectProbes: 2, Path: func(rank int) Path {
		if path, ok := h.paths[rank]; ok {
			return path
		}
		return Connected
	}})
	h.SetTiming(Timing{Timeout: timeout, Period: period})
	return h
}

// advance makes one Advance at the time that the Detector has asked for.
func (h *harness) advance() (overdue []int) {
	h.now = max(h.now, h.wake)
	out := h.Advance(h.now)
	h.wake, h.sent = out.Wake, out.Send
	for range out.Dial {
		h.dials = append(h.dials, h.now)
	}
	for _, e := range out.Send {
		switch {
		case slices.Contains(h.silent, e.To):
		case e.Message.Kind == Ping:
			h.NoteSignOfLife(h.now, e.To)
			h.Step(h.now, e.To, Message{Kind: Ack, Sent: e.Message.Sent})
		case h.answerOthers:
			h.Step(h.now, e.To, Message{Kind: IndirectAck, Target: e.Message.Target})
		}
	}
	return out.Overdue
}

// run advances until a peer is overdue, or for the given time.
func (h *harness) run(d time.Duration) (overdue []int) {
	for end := h.now + d; h.wake <= end && overdue == nil; {
		overdue = h.advance()
	}
	return overdue
}

func (h *harness) addressees(kind Kind) (ranks []int) {
	for _, e := range h.sent {
		if e.Message.Kind == kind {
			ranks = append(ranks, e.To)
		}
	}
	return ranks
}

func TestMonitorsPowersOfTwoAmongThePeersThatAreLeft(t *testing.T) {
	h := newHarness(make([]int, 10)...)
	expect := func(want ...int) {
		t.Helper()
		h.advance()
		if got := h.addressees(Ping); !slices.Equal(got, want) {
			t.Errorf("it pings %v, want %v", got, want)
		}
	}
	expect(1, 2, 4, 8)
	h.Lose(2)
	expect(1, 3, 5, 9)
	h.Probe(h.now, 6)
	expect(1, 3, 5, 6, 9)
	expect(1, 3, 5, 9)
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name         string
		machines     []int
		path         Path
		answerOthers bool
		after        time.Duration
		want         Verdict
	}{
		{"a local peer", []int{0, 0, 0}, Local, false, timeout, Silent},
		{"a remote peer gets a last dial", []int{0, 1, 0}, Connected, false, timeout + period, Silent},
		{"this machine has no quorum", []int{0, 1, 2}, Connected, false, timeout + period, SilentUnlessIsolated},
		{"half the ranks with the lowest are a quorum", []int{0, 1}, Connected, false, timeout + period, Silent},
		{"the peer answers others", []int{0, 1, 2}, Connected, true, timeout + period, PathBroken},
		{"a dial is still trying", []int{0, 1, 2}, Reconnecting, true, timeout + period, Wait},
		{"there has been no connection", []int{0, 1, 2}, Connecting, false, 3*timeout/2 + period, NeverReached},
	} {
		h := newHarness(c.machines...)
		h.paths[1], h.silent, h.answerOthers = c.path, []int{1}, c.answerOthers
		overdue := h.run(time.Hour)
		verdict, silence := h.Judge(h.now, 1)
		if !slices.Equal(overdue, []int{1}) || verdict != c.want || silence != c.after {
			t.Errorf("%s: %v are overdue with verdict %d after %v; want verdict %d after %v", c.name, overdue, verdict, silence, c.want, c.after)
		}
		if dialled := slices.Contains(h.dials, h.now-period); dialled != (c.path != Local) {
			t.Errorf("%s: it dialled at %v, and judged at %v", c.name, h.dials, h.now)
		}
	}
}

func TestOwnPauseIsNotAPeersSilence(t *testing.T) {
	h := newHarness(0, 0)
	h.paths[1], h.silent = Local, []int{1}
	h.run(timeout / 2)
	const pause = 10 * timeout
	h.now = h.wake + pause
	h.run(time.Hour)
	if want := 1 + pause + timeout; h.now != want {
		t.Errorf("the peer is overdue at %v, want %v", h.now, want)
	}
}

func TestNewTimeoutAndExtendPostponeTheVerdict(t *testing.T) {
	h := newHarness(0, 0)
	h.paths[1], h.silent = Local, []int{1}
	h.run(timeout - period)
	h.SetTiming(Timing{Timeout: timeout / 2, Period: period})
	changed := h.wake
	h.run(time.Hour)
	first := h.now - changed
	h.Extend(1)
	h.run(time.Hour)
	if second := h.now - changed; first != timeout/2 || second != timeout {
		t.Errorf("the peer is overdue after %v and after %v", first, second)
	}
}

func TestAdaptiveTimeoutGrowsWithTheRoundTrip(t *testing.T) {
	const trip = period / 2
	h := newHarness(0, 0)
	h.paths[1], h.silent = Local, []int{1}
	h.SetTiming(Timing{Timeout: timeout, Period: period, Adaptive: true})
	for range 200 {
		h.advance()
		h.Step(h.now+trip, 1, Message{Kind: Ack, Sent: h.now})
	}
	h.run(time.Hour)
	if _, silence := h.Judge(h.now, 1); (silence - timeout - 8*trip).Abs() > time.Millisecond {
		t.Errorf("the peer is overdue after %v, want %v", silence, timeout+8*trip)
	}
}

func TestAnswerToADialEndsTheSilence(t *testing.T) {
	h := newHarness(0, 1)
	h.silent = []int{1}
	h.run(timeout - period)
	if h.Responds(h.now, 1) {
		t.Error("the silent peer counts as responding")
	}
	if !h.DialAnswered(h.now+1, 1, h.now) {
		t.Error("the silent connection is kept")
	}
	if h.DialAnswered(h.now+2, 1, h.now) {
		t.Error("a second answer replaces the connection again")
	}
	if overdue := h.run(timeout); overdue != nil {
		t.Errorf("%v are overdue", overdue)
	}
}

func TestIndirectProbes(t *testing.T) {
	h := newHarness(make([]int, 4)...)
	h.silent = []int{1}
	h.run(timeout/2 + 1)
	if got := h.addressees(IndirectPing); !slices.Equal(got, []int{2, 3}) {
		t.Errorf("it asks %v to try rank 1", got)
	}

	ping := h.Step(h.now, 2, Message{Kind: IndirectPing, Target: 3})
	if len(ping) != 1 || ping[0].To != 3 || ping[0].Message.Kind != Ping {
		t.Fatalf("asked to try rank 3, it sends %v", ping)
	}
	ack := Message{Kind: Ack, Sent: h.now}
	if got := h.Step(h.now, 3, ack); !slices.Equal(got, []Envelope{{2, Message{Kind: IndirectAck, Target: 3}}}) {
		t.Errorf("on the answer it sends %v", got)
	}
	for _, m := range []Message{ack, {}, {Kind: IndirectPing, Target: 4}, {Kind: IndirectPing, Target: -1}, {Kind: IndirectPing, Target: 0}} {
		if got := h.Step(h.now, 3, m); got != nil {
			t.Errorf("on %+v it sends %v", m, got)
		}
	}
}

func TestIsolation(t *testing.T) {
	h := newHarness(0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8)
	h.NoteSignOfLife(timeout, 1)
	if probes := h.IsolationProbes(period); !h.Isolated(period) || !slices.Equal(probes, []int{2, 5, 7, 9}) {
		t.Errorf("with a sign of life only from its own machine, it dials %v", probes)
	}
	h.NoteSignOfLife(timeout, 9)
	if probes := h.IsolationProbes(period); h.Isolated(period) || probes != nil {
		t.Errorf("with a sign of life from another machine, it dials %v", probes)
	}
	h.Lose(2)
	h.Lose(4)
	if got := h.OtherMachines(); got != 7 {
		t.Errorf("it counts %d other machines, want 7", got)
	}
}

func TestStoppedRankFallsSilent(t *testing.T) {
	h := newHarness(0, 0)
	h.Stop()
	h.advance()
	if ack := h.Step(h.now, 1, Message{Kind: Ping}); ack != nil || h.sent != nil {
		t.Errorf("it sends %v and %v", h.sent, ack)
	}
}
