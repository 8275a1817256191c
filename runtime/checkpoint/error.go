package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/filesize"
)

// ErrNoStep is the cause of an error when the step asked for is not saved, or
// when [Store.Rollback] finds that the job has never completed a checkpoint.
var ErrNoStep = errors.New("no step")

// publicError wraps a [*ccl.Error] but has a message of its own. It leaves out the code's hint, which is about
// communicators.
type publicError struct {
	message string
	wrapped []error
}

func (e *publicError) Error() string   { return e.message }
func (e *publicError) Unwrap() []error { return e.wrapped }

// toPublic converts err to the error that callers get, which names the directory and the operation. It returns a
// communicator's error unchanged.
func toPublic(err error, path, during string) error {
	if _, ok := errors.AsType[*ccl.Error](err); ok || err == nil {
		return err
	}
	f := classify(err)
	e := &publicError{
		message: strings.TrimSpace("goccl: checkpoint "+path) + ": " + during + ": " + f.Message + " [" + f.Code.String() + "]",
		wrapped: []error{&ccl.Error{Code: f.Code, Ranks: slices.Clone(f.Ranks)}},
	}
	if f.Cause != nil {
		e.wrapped = append(e.wrapped, f.Cause)
	}
	return e
}

// classify is like fault.From, with two differences: ENOSPC means a full disk rather than a lack of shared
// memory, and EFBIG names the limit on file size.
func classify(err error) *fault.Error {
	if fault.Is(err, syscall.ENOSPC) {
		return fault.New(errcode.System, "%w", err)
	}
	if limit := filesize.Limit(); fault.Is(err, syscall.EFBIG) && limit < math.MaxInt64 {
		return fault.New(errcode.System, "%w; this process's RLIMIT_FSIZE (ulimit -f) is %d bytes", err, limit)
	}
	return fault.From(err)
}

func invalid(format string, args ...any) error {
	return fault.New(errcode.InvalidArgument, format, args...)
}

// damaged reports a file that does not hold what was saved.
func damaged(file, format string, args ...any) error {
	return fault.New(errcode.InconsistentData, "%s is damaged: "+format, append([]any{file}, args...)...)
}

func isDamage(err error) bool {
	return err != nil && classify(err).Code == errcode.InconsistentData
}

// readError reports a missing, truncated or unreadable file as damage. Other errors, such as a lack of
// permission or of descriptors, may be temporary. They stay as they are, so that Rollback does not discard a
// step because of them.
func readError(file string, err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return damaged(file, "it is cut short")
	case errors.Is(err, fs.ErrNotExist), fault.Is(err, syscall.EIO):
		return damaged(file, "%w", err)
	}
	return err
}
