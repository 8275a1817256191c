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

// publicError gives a [*ccl.Error] this package's words. It leaves out the
// code's hint, which is about communicators.
type publicError struct {
	message string
	wrapped []error
}

func (e *publicError) Error() string   { return e.message }
func (e *publicError) Unwrap() []error { return e.wrapped }

// public says where an error arose. Those of the communicator stay as they are.
func public(err error, path, during string) error {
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

// classify is fault.From, except that here no space means a full disk, not memory,
// and that it names the limit that a file has outgrown.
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

// readError tells lost data from trouble that may pass, such as a lack of
// permission or of descriptors, for which no step should be given up.
func readError(file string, err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return damaged(file, "it is cut short")
	case errors.Is(err, fs.ErrNotExist), fault.Is(err, syscall.EIO):
		return damaged(file, "%w", err)
	}
	return err
}
