package launch

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

func TestDivideCores(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2}} // CPUs 3 and 6 are not allowed
	for n, want := range map[int][][]int{
		1: {{0, 4, 1, 5, 2}},
		2: {{0, 4}, {1, 5, 2}},
		3: {{0, 4}, {1, 5}, {2}},
		4: {{0}, {4}, {1}, {5, 2}},
		7: {{0}, {0}, {4}, {1}, {1}, {5}, {2}},
	} {
		if diff := cmp.Diff(want, divideCores(cores, n)); diff != "" {
			t.Errorf("%d ranks (-want +got):\n%s", n, diff)
		}
	}
}

func relayed(from io.Reader) string {
	var to strings.Builder
	newOutput(Job{Ranks: 2}).relay(&to, from, 1, nil)
	return to.String()
}

func TestRelay(t *testing.T) {
	for in, want := range map[string]string{
		"":             "",
		"\n\n":         "[1] \n[1] \n",
		"a\nb":         "[1] a\n[1] b\n",
		"a\r\nb\r\n":   "[1] a\r\n[1] b\r\n",
		"1%\r2%\r3%\n": "[1] 1%\r[1] 2%\r[1] 3%\n",
		"a\r\r\nb\r":   "[1] a\r[1] \r\n[1] b\r",
		"\x00\xff\n":   "[1] \x00\xff\n",
	} {
		if got := relayed(strings.NewReader(in)); got != want {
			t.Errorf("%q at once: got %q, want %q", in, got, want)
		}
		if got := relayed(iotest.OneByteReader(strings.NewReader(in))); got != want {
			t.Errorf("%q byte by byte: got %q, want %q", in, got, want)
		}
	}
}

func TestRelaySplitsEndlessLines(t *testing.T) {
	full := strings.Repeat("x", maxLine)
	if got, want := relayed(strings.NewReader(full+"yz\n")), "[1] "+full+"\n[1] yz\n"; got != want {
		t.Errorf("got %d bytes ending %q, want %d", len(got), got[len(got)-12:], len(want))
	}
}

func TestBlame(t *testing.T) {
	notified := func(r *rank, text string) *rank {
		for line := range strings.Lines(text) {
			r.observe([]byte(line))
		}
		return r
	}
	noticed := "train: " + (&ccl.Error{Code: errcode.RankFailed}).Error()
	for _, tc := range []struct {
		name   string
		failed []*rank
		want   *Failure
	}{
		{"nobody", nil, nil},
		{
			"the first, whatever comes later",
			[]*rank{{number: 2, status: 1, exitedEarly: true}, {status: 134, signal: "SIGABRT"}},
			&Failure{1, "rank 2 exited with status 1"},
		},
		{
			"a signal among those that went together",
			[]*rank{{status: 1, exitedEarly: true}, {number: 1, status: 2, exitedEarly: true}, {number: 2, status: 137, signal: "SIGKILL", exitedEarly: true}},
			&Failure{137, "rank 2 was killed by SIGKILL"},
		},
		{
			"not a rank that blames a peer",
			[]*rank{notified(&rank{status: 2, exitedEarly: true}, noticed+"\nexit status 2\n"), notified(&rank{number: 1, status: 1}, "loading\n no data \n\n")},
			&Failure{1, "rank 1 exited with status 1: no data"},
		},
		{
			"a rank that blames a peer, before one that was terminated",
			[]*rank{notified(&rank{status: 1, exitedEarly: true}, noticed), {number: 1, status: 143, signal: "SIGTERM", terminated: true}},
			&Failure{1, "rank 0 exited with status 1: " + noticed},
		},
		{
			"a panic's first line",
			[]*rank{notified(&rank{status: 2, exitedEarly: true}, "panic: boom\n\ngoroutine 1 [running]:\n")},
			&Failure{2, "rank 0 exited with status 2: panic: boom"},
		},
		{
			"a long message is cut between characters",
			[]*rank{notified(&rank{status: 1, exitedEarly: true}, "x"+strings.Repeat("é", maxMessage))},
			&Failure{1, "rank 0 exited with status 1: x" + strings.Repeat("é", maxMessage/2-1)},
		},
	} {
		if diff := cmp.Diff(tc.want, blame(tc.failed, nil)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
