// Package units writes times, sizes, rates and shares for people to read.
package units

import (
	"fmt"
	"math"
	"strconv"
)

// Time writes microseconds to three figures.
func Time(us float64) string {
	switch abs := math.Abs(us); {
	case abs == 0:
		return "0"
	case abs < 999.5:
		return Figures(us) + " µs"
	case abs < 999.5e3:
		return Figures(us/1e3) + " ms"
	}
	return Figures(us/1e6) + " s"
}

// Moment writes microseconds since the run began.
func Moment(us float64) string { return fmt.Sprintf("%+.3f s", us/1e6) }

// Figures writes three significant figures, without an exponent.
func Figures(x float64) string {
	if x == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(x)/0.9995)))
	return strconv.FormatFloat(x, 'f', min(max(decimals, 0), 6), 64)
}

// Bytes writes a size in powers of 1024.
func Bytes(n int64) string {
	value := float64(n)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	if value == math.Trunc(value) {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return Figures(value) + " " + units[0]
}

// BitRate writes bits per second.
func BitRate(bits float64) string {
	if bits >= 999.5e6 {
		return fmt.Sprintf("%.3g Gb/s", bits/1e9)
	}
	return fmt.Sprintf("%.3g Mb/s", bits/1e6)
}

// Percent writes a fraction.
func Percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }
