package fault

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
)

func TestRanks(t *testing.T) {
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

func TestDispute(t *testing.T) {
	for _, c := range []struct {
		claims []RankValue
		want   *Error
	}{
		{[]RankValue{{0, "a"}, {1, "a"}}, nil},
		{[]RankValue{{2, "a"}, {1, "b"}, {0, "a"}}, &Error{Code: errcode.Mismatch, Ranks: []int{1}, Message: "rank 1 b, ranks 0,2 a"}},
		{[]RankValue{{0, "a"}, {1, "b"}}, &Error{Code: errcode.Mismatch, Ranks: []int{0, 1}, Message: "rank 0 a, rank 1 b"}},
	} {
		if diff := cmp.Diff(c.want, MismatchReport(c.claims)); diff != "" {
			t.Error(diff)
		}
	}
}
