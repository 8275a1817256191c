package call

import (
	"errors"
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Status holds a communicator's first failure. Its methods are safe from any goroutine.
type Status interface {
	// Fail fails the communicator on all ranks, and returns its first failure, which may be an earlier one.
	Fail(*fault.Error) *fault.Error
	// Failure returns the first failure, or nil.
	Failure() *fault.Error
}

// Owner is the communicator that calls are made on, as far as this package needs it.
type Owner struct {
	Rank, Size int
	Status     Status
}

// Refuse fails the communicator over a bad argument of the call that format and args name,
// and returns the failure. All ranks must learn of it, since they may have made their calls.
func (o *Owner) Refuse(err *fault.Error, format string, args ...any) error {
	name := fmt.Sprintf(format, args...)
	return o.Status.Fail(err.In("%s on rank %d", name, o.Rank).About(name).Blaming(o.Rank))
}

// abandon fails the communicator because a record function has failed with cause.
func (o *Owner) abandon(cause error) error {
	// A wrapper, such as the C library, reports the bad arguments that it finds through a record function.
	if errors.Is(cause, errcode.InvalidArgument) {
		return o.Refuse(Invalid("%w", cause), "a call")
	}
	return o.Status.Fail(fault.New(errcode.Aborted, "the record function of rank %d failed: %w", o.Rank, cause).Blaming(o.Rank))
}
