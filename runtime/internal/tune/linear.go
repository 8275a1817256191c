package tune

import (
	"math"
	"math/bits"
)

// linearTime is an estimated time that grows in proportion to a call's size. It is in
// picoseconds, and in integers, since those give the same results on every rank's CPU.
type linearTime struct {
	fixed  int64
	perKiB int64
}

// maxTime is the time at which sums and products saturate.
const maxTime = math.MaxInt64 / 8

// product multiplies two numbers that are not negative, and saturates at maxTime.
func product(x, y int64) int64 {
	hi, lo := bits.Mul64(uint64(x), uint64(y))
	if hi != 0 || lo >= maxTime {
		return maxTime
	}
	return int64(lo)
}

func (t linearTime) plus(u linearTime) linearTime {
	return linearTime{min(t.fixed+u.fixed, maxTime), min(t.perKiB+u.perKiB, maxTime)}
}

func (t linearTime) times(n int64) linearTime {
	return linearTime{product(t.fixed, n), product(t.perKiB, n)}
}

func (t linearTime) at(bytes int64) int64 {
	whole := product(t.perKiB, bytes/1024)
	rest := product(t.perKiB, bytes%1024) / 1024
	return min(t.fixed+whole+rest, maxTime)
}

// beatsFrom returns the size from which t is less than u, or math.MaxInt64 if t grows no more slowly than u.
func (t linearTime) beatsFrom(u linearTime) int64 {
	savedPerKiB := u.perKiB - t.perKiB
	if savedPerKiB <= 0 {
		return math.MaxInt64
	}
	return max(t.fixed-u.fixed, 0)*1024/savedPerKiB + 1
}

// thousandths rounds one of algo's counts, whose last bits may differ from CPU to CPU.
func thousandths(count float64) int64 { return int64(math.Round(count * 1000)) }

// fixedTime is the time of count events that each take so many nanoseconds.
func fixedTime(count float64, nanoseconds int64) linearTime {
	return linearTime{fixed: product(thousandths(count), nanoseconds)}
}

// transferTime is the time to move so many bytes for each byte of the call, at a rate in bytes per second.
func transferTime(bytes float64, rate int64) linearTime {
	// The nanoseconds for one KiB are a fixed-point number with this many bits after the point.
	const fraction = 20
	perKiB := (int64(1e9) << (10 + fraction)) / max(rate, 1)
	hi, lo := bits.Mul64(uint64(thousandths(bytes)), uint64(perKiB))
	if hi >= maxTime>>(64-fraction) {
		return linearTime{perKiB: maxTime}
	}
	return linearTime{perKiB: int64(hi<<(64-fraction) | lo>>fraction)}
}
