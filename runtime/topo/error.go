package topo

import (
	"errors"
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/topo/internal/document"
)

// invalidArgument is an error that also matches errcode.InvalidArgument.
type invalidArgument struct{ error }

func (e invalidArgument) Unwrap() []error { return []error{errcode.InvalidArgument, e.error} }

// fileError adds the kind of file, such as "rank table", to an error from reading or parsing it.
func fileError(kind, file string, err error) error {
	if _, hasLine := errors.AsType[*document.Error](err); hasLine {
		return invalidArgument{fmt.Errorf("%s %s:%w", kind, file, err)}
	}
	return invalidArgument{fmt.Errorf("%s: %w", kind, err)}
}
