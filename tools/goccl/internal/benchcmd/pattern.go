package benchcmd

import (
	"bytes"
	"slices"
)

// period is how many elements a pattern has before it repeats. A prime never
// lines up with a chunk or a vector.
const period = 1021

// pattern is one rank's input and the result that it must get. Each call
// starts at another shift, so that an earlier call's result is wrong.
type pattern struct {
	size        int    // bytes in an element
	input, want []byte // two periods each
	// near reports whether got is close enough to element i of want. It is nil
	// if the result is exact.
	near func(i int, got []byte) bool
}

func newPattern(input, want []byte) *pattern {
	return &pattern{size: len(input) / period, input: slices.Repeat(input, 2), want: slices.Repeat(want, 2)}
}

func (p *pattern) from(periods []byte, shift int) []byte {
	return periods[shift%period*p.size:][:period*p.size]
}

func (p *pattern) fill(buf []byte, shift int) {
	input := p.from(p.input, shift)
	for len(buf) > 0 {
		buf = buf[copy(buf, input):]
	}
}

// wrong counts the elements of buf that are not the result for shift.
func (p *pattern) wrong(buf []byte, shift int) (count int64) {
	want := p.from(p.want, shift)
	for part := range slices.Chunk(buf, len(want)) {
		if bytes.Equal(part, want[:len(part)]) {
			continue
		}
		for i := range len(part) / p.size {
			got := part[i*p.size:][:p.size]
			if !bytes.HasPrefix(want[i*p.size:], got) && (p.near == nil || !p.near((shift+i)%period, got)) {
				count++
			}
		}
	}
	return count
}
