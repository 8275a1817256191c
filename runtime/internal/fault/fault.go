// Package fault is the error that the runtime's parts and ranks hand each other.
package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/goccl/goccl/generated/errcode"
)

// Error is an error with a code and the ranks at fault. It is immutable, and is
// sent between ranks as JSON. Its message must read the same on every rank, so
// it names ranks by number and never says "this rank".
type Error struct {
	Code    errcode.Code `json:"code"`
	Ranks   []int        `json:"ranks,omitempty"` // the ranks at fault, in ascending order
	Message string       `json:"message"`
	// Call names the call that the error is about, such as "all-reduce #4" or
	// "send to rank 3". It is empty unless the message already starts with that name.
	Call  string `json:"call,omitempty"`
	Cause error  `json:"-"` // is not sent to other ranks
}

func (e *Error) Error() string { return e.Message }

// New formats an error that blames no rank. A %w operand becomes its cause.
func New(code errcode.Code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), Cause: errors.Unwrap(err)}
}

// Blaming returns a copy of e with the given ranks at fault.
func (e *Error) Blaming(ranks ...int) *Error {
	blamed := *e
	blamed.Ranks = slices.Compact(slices.Sorted(slices.Values(ranks)))
	return &blamed
}

// BlameIfSystem blames rank if e is a failed system call or allocation that
// blames nobody yet. It returns any other error unchanged.
func (e *Error) BlameIfSystem(rank int) *Error {
	if len(e.Ranks) == 0 && (e.Code == errcode.System || e.Code == errcode.OutOfMemory) {
		return e.In("rank %d", rank).Blaming(rank)
	}
	return e
}

// In returns a copy of e whose message starts with where it happened. The copy
// is about no particular call: use InCall or About to name one.
func (e *Error) In(format string, args ...any) *Error {
	placed := *e
	placed.Message = fmt.Sprintf(format, args...) + ": " + e.Message
	placed.Call = ""
	return &placed
}

// InCall returns a copy of e that is about a call, and whose message starts with
// the call's name. The name is call as fmt.Sprint prints it.
func (e *Error) InCall(call any) *Error {
	name := fmt.Sprint(call)
	return e.In("%s", name).About(name)
}

// About returns a copy of e that is about the named call. The message is
// unchanged, so it should already start with that name.
func (e *Error) About(call string) *Error {
	about := *e
	about.Call = call
	return &about
}

// IsAbout reports whether e is about the named call.
func (e *Error) IsAbout(call string) bool { return e.Call == call }

// ForCall returns a communicator's failure as the error of the named call. If
// the failure arose elsewhere, the message says that the communicator has failed.
func (e *Error) ForCall(call string) *Error {
	if e.IsAbout(call) {
		return e
	}
	return e.In("%s: the communicator has failed", call).About(call)
}

// From returns the *Error in err's chain, or else wraps err in one with a fitting code. err must not be nil.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: codeOf(err), Message: err.Error(), Cause: err}
}

func codeOf(err error) errcode.Code {
	if code, ok := errors.AsType[errcode.Code](err); ok {
		return code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errcode.Timeout
	case errors.Is(err, context.Canceled):
		return errcode.Aborted
	case Is(err, syscall.ENOMEM), Is(err, syscall.ENOSPC):
		return errcode.OutOfMemory
	}
	return errcode.System
}

// OutOfDescriptors reports whether err says that the process or the machine has too many open files.
func OutOfDescriptors(err error) bool { return Is(err, syscall.EMFILE) || Is(err, syscall.ENFILE) }

// FormatRanks formats ranks as "rank 2" or "ranks 0-1,3".
func FormatRanks(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + RankList(ranks)
	}
	return "ranks " + RankList(ranks)
}

// RankList formats ranks in ascending order, as "0-1,3".
func RankList(ranks []int) string {
	ranks = slices.Sorted(slices.Values(ranks))
	var runs []string
	for i := 0; i < len(ranks); i++ {
		first := i
		for i+1 < len(ranks) && ranks[i+1] == ranks[i]+1 {
			i++
		}
		run := strconv.Itoa(ranks[first])
		if i > first {
			run += "-" + strconv.Itoa(ranks[i])
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ",")
}
