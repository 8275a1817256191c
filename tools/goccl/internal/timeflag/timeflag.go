// Package timeflag is a flag that holds a duration.
package timeflag

import (
	"errors"
	"strings"
	"time"
)

// Value is a flag in which, as in a parameter, a bare number is seconds.
type Value time.Duration

func (d *Value) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil && strings.Trim(text, "-.0123456789") == "" {
		value, err = time.ParseDuration(text + "s")
	}
	if err != nil {
		return errors.New("want seconds, or a time such as 500ms or 1m30s")
	}
	*d = Value(value)
	return nil
}

func (d Value) String() string { return time.Duration(d).String() }

func (Value) Type() string { return "time" }
