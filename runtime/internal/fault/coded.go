package fault

import (
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
)

// codedError gives a message a code, without adding the code's words to it.
type codedError struct {
	error
	code errcode.Code
}

func (e codedError) Unwrap() []error { return []error{e.code, e.error} }

// Errorf formats an error that a public package can return as it is.
// Unlike an Error, it matches its code and each %w operand by errors.Is.
func Errorf(code errcode.Code, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

// Invalidf is Errorf for errcode.InvalidArgument.
func Invalidf(format string, args ...any) error {
	return Errorf(errcode.InvalidArgument, format, args...)
}
