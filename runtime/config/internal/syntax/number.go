package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/param"
)

// maxNumberLength bounds a number's text, and so the work of parsing it.
const maxNumberLength = 64

type integral interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// integer reads a decimal or 0x number. Leading zeros never mean octal.
func integer[T integral](text, _ string) (T, error) {
	base := 10
	if strings.HasPrefix(strings.ToLower(text), "0x") {
		base = 0
	}
	if len(text) > maxNumberLength {
		return 0, errors.New("too long for a number")
	}
	n, ok := new(big.Int).SetString(text, base)
	if !ok {
		return 0, errors.New("not a whole number")
	}
	fitted := T(n.Int64())
	if n.IsUint64() {
		fitted = T(n.Uint64())
	}
	if decimal(fitted) != n.String() {
		return 0, fmt.Errorf("out of range for %T", fitted)
	}
	return fitted, nil
}

func decimal[T integral](n T) string { return fmt.Sprint(n) }

// cutQuantity cuts the first number and its unit from text. It returns the unit in lower case, and a nil number
// if there is no valid one.
func cutQuantity(text string) (number *big.Rat, unit, rest string) {
	const numeral = "0123456789."
	rest = strings.TrimLeft(text, numeral)
	digits := text[:len(text)-len(rest)]
	if len(digits) <= maxNumberLength {
		number, _ = new(big.Rat).SetString(digits)
	}
	end := strings.IndexAny(rest, numeral)
	if end < 0 {
		end = len(rest)
	}
	return number, strings.ToLower(strings.TrimSpace(rest[:end])), rest[end:]
}

// sizeUnits are the powers of 1024, from the first.
var sizeUnits = []string{"KiB", "MiB", "GiB", "TiB"}

func size(text, bareUnit string) (int64, error) {
	if n, err := integer[int64](text, ""); err == nil && n >= 0 {
		text = decimal(n)
	}
	number, unit, rest := cutQuantity(text)
	if number == nil || rest != "" {
		return 0, errors.New("not a size")
	}
	unit = cmp.Or(unit, strings.ToLower(bareUnit), "b")
	power := slices.IndexFunc(sizeUnits, func(full string) bool {
		full = strings.ToLower(full)
		return slices.Contains([]string{full, full[:2], full[:1], full[:1] + "b"}, unit)
	}) + 1
	if power == 0 && unit != "b" && unit != "bytes" {
		return 0, fmt.Errorf("%q is not a unit of size", unit)
	}
	number.Mul(number, big.NewRat(1<<(10*power), 1))
	if !number.IsInt() {
		return 0, errors.New("not a whole number of bytes")
	}
	if !number.Num().IsInt64() {
		return 0, errors.New("too large")
	}
	return number.Num().Int64(), nil
}

func formatSize(n int64) string {
	unit := ""
	for _, larger := range sizeUnits {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return decimal(n) + unit
}

var timeUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
}

// duration reads a bare number, or a sum of numbers that each have a unit.
func duration(text, bareUnit string) (time.Duration, error) {
	total := new(big.Rat)
	for first := true; first || text != ""; first = false {
		number, unit, rest := cutQuantity(text)
		if first && unit == "" && rest == "" {
			unit = cmp.Or(bareUnit, "s")
		}
		if number == nil || unit == "" {
			return 0, errors.New("not a time")
		}
		scale, ok := timeUnits[unit]
		if !ok {
			return 0, fmt.Errorf("%q is not a unit of time", unit)
		}
		total.Add(total, number.Mul(number, big.NewRat(int64(scale), 1)))
		text = rest
	}
	nanoseconds := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanoseconds.IsInt64() {
		return 0, errors.New("too long")
	}
	return time.Duration(nanoseconds.Int64()), nil
}

// formatDuration writes a time as people do: 250ms, 180s, 5m, 1h.
func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Hour && d%time.Hour == 0:
		return decimal(int64(d/time.Hour)) + "h"
	case d >= 5*time.Minute && d%time.Minute == 0:
		return decimal(int64(d/time.Minute)) + "m"
	case d%time.Second == 0:
		return decimal(int64(d/time.Second)) + "s"
	}
	return d.String()
}

// timeouts reads either one time for all parts, or NAME=TIME pairs that override parts of the default. The
// definition's Choices name the fields of param.Timeouts, in order.
func (r *parser) timeouts(text string) (Value, error) {
	var value param.Timeouts
	parts := reflect.ValueOf(&value).Elem()
	if r.def.Default != "" {
		if err := r.setTimeouts(parts, r.def.Default); err != nil {
			return Value{}, err
		}
	}
	if err := r.setTimeouts(parts, text); err != nil {
		return Value{}, err
	}
	var pairs []string
	for i, name := range r.def.Choices {
		pairs = append(pairs, name+"="+formatDuration(time.Duration(parts.Field(i).Int())))
	}
	return Value{Typed: value, Text: strings.Join(pairs, ",")}, nil
}

func (r *parser) setTimeouts(parts reflect.Value, text string) error {
	if !strings.Contains(text, "=") {
		d, err := duration(text, r.unit)
		for i := range parts.NumField() {
			parts.Field(i).SetInt(int64(d))
		}
		return err
	}
	seen := map[string]bool{}
	for _, pair := range split(text, ",;") {
		name, limit, _ := strings.Cut(pair, "=")
		name, err := choose(r.def.Choices, strings.TrimSpace(name))
		if err != nil {
			return err
		}
		if seen[name] {
			return fmt.Errorf("%s is given twice", name)
		}
		seen[name] = true
		d, err := duration(strings.TrimSpace(limit), r.unit)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		parts.Field(slices.Index(r.def.Choices, name)).SetInt(int64(d))
	}
	return nil
}
