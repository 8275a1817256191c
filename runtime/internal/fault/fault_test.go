package fault

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
)

func TestFormatRanks(t *testing.T) {
	for want, ranks := range map[string][]int{"rank 7": {7}, "ranks 0-1": {0, 1}, "ranks 0,2-4,9": {0, 2, 3, 4, 9}} {
		if got := FormatRanks(ranks); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFromGivesACode(t *testing.T) {
	for err, want := range map[error]errcode.Code{
		fmt.Errorf("wrapped: %w", errcode.Unsupported): errcode.Unsupported,
		os.NewSyscallError("mmap", syscall.ENOMEM):     errcode.OutOfMemory,
		context.DeadlineExceeded:                       errcode.Timeout,
		context.Canceled:                               errcode.Aborted,
		io.EOF:                                         errcode.System,
	} {
		if got := From(err).Code; got != want {
			t.Errorf("%v is %s, want %s", err, got.String(), want.String())
		}
	}
}

func TestTheCallSurvivesBeingSent(t *testing.T) {
	text, err := json.Marshal(New(errcode.Timeout, "rank 2 is late").InCall("all-reduce #4"))
	if err != nil {
		t.Fatal(err)
	}
	var received Error
	if err := json.Unmarshal(text, &received); err != nil {
		t.Fatal(err)
	}
	for call, want := range map[string]string{
		"all-reduce #4":  "all-reduce #4: rank 2 is late",
		"all-reduce #41": "all-reduce #41: the communicator has failed: all-reduce #4: rank 2 is late",
	} {
		got := received.ForCall(call)
		if got.Message != want || !got.IsAbout(call) {
			t.Errorf("for %s, got %+v", call, *got)
		}
	}
}

func TestTextDoesNotMakeAnErrorAboutACall(t *testing.T) {
	const call = "barrier #1"
	if New(errcode.Aborted, call+": said the user").IsAbout(call) {
		t.Error("a message that starts with the name counts as about the call")
	}
	if New(errcode.Aborted, "aborted").InCall(call).In("recovery").IsAbout(call) {
		t.Error("the error is still about the call after In has placed it elsewhere")
	}
}

func TestMismatchReport(t *testing.T) {
	for _, c := range []struct {
		values []RankValue
		want   *Error
	}{
		{[]RankValue{{0, "a"}, {1, "a"}}, nil},
		{[]RankValue{{2, "a"}, {1, "b"}, {0, "a"}}, &Error{Code: errcode.Mismatch, Ranks: []int{1}, Message: "rank 1 b, ranks 0,2 a"}},
		{[]RankValue{{0, "a"}, {1, "b"}}, &Error{Code: errcode.Mismatch, Ranks: []int{0, 1}, Message: "rank 0 a, rank 1 b"}},
	} {
		if diff := cmp.Diff(c.want, MismatchReport(c.values)); diff != "" {
			t.Error(diff)
		}
	}
}
