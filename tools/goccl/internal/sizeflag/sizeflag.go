// Package sizeflag is the flag for a number of bytes.
package sizeflag

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Max is far beyond any memory, and leaves room for arithmetic in an int.
const Max = math.MaxInt >> 10

// Bytes is a flag such as 64K. Its suffixes are powers of 1024.
type Bytes int

var sizeShifts = map[string]int{
	"": 0, "B": 0,
	"K": 10, "KB": 10, "KIB": 10,
	"M": 20, "MB": 20, "MIB": 20,
	"G": 30, "GB": 30, "GIB": 30,
}

// Set implements pflag.Value.
func (s *Bytes) Set(text string) error {
	number := strings.TrimRight(text, "BGIKMbgikm")
	shift, ok := sizeShifts[strings.ToUpper(text[len(number):])]
	value, err := strconv.ParseFloat(number, 64)
	value = math.Ldexp(value, shift)
	if !ok || err != nil || value < 0 || value != math.Trunc(value) {
		return errors.New("want a number of bytes such as 512, 64K, 8M or 1G")
	}
	if value > Max {
		return errors.New("too large")
	}
	*s = Bytes(value)
	return nil
}

func (s Bytes) String() string {
	for _, suffix := range []string{"G", "M", "K"} {
		if unit := Bytes(1) << sizeShifts[suffix]; s > 0 && s%unit == 0 {
			return strconv.Itoa(int(s/unit)) + suffix
		}
	}
	return strconv.Itoa(int(s))
}

// Type implements pflag.Value.
func (Bytes) Type() string { return "size" }
