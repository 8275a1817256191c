package topo

import (
	"errors"
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/topo/internal/document"
)

// invalid is an error that also matches errcode.InvalidArgument.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{errcode.InvalidArgument, e.error} }

// fileError words an error from reading or parsing a kind of file.
func fileError(kind, file string, err error) error {
	if _, hasLine := errors.AsType[*document.Error](err); hasLine {
		return invalid{fmt.Errorf("%s %s:%w", kind, file, err)}
	}
	return invalid{fmt.Errorf("%s: %w", kind, err)}
}
