package topo

import (
	"errors"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/topo/internal/document"
)

// fileError adds the kind of file, such as "rank table", to an error from reading or parsing it.
func fileError(kind, file string, err error) error {
	if _, hasLine := errors.AsType[*document.Error](err); hasLine {
		return fault.Invalidf("%s %s:%w", kind, file, err)
	}
	return fault.Invalidf("%s: %w", kind, err)
}
