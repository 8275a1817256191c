package benchcmd

import (
	"bytes"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
)

// period is how many elements a pattern has before it repeats. A prime never
// lines up with a chunk or a vector.
const period = 1021

// pattern is one rank's input and the result that it must get. Each call
// starts at another shift, so that an earlier call's result is wrong.
type pattern struct {
	size        int    // bytes in an element
	input, want []byte // two periods each
	factor      []byte // one element: this rank's, if the operation is scaled
	// near reports whether got is close enough to element i of want. It is nil
	// if the result is exact.
	near func(i int, got []byte) bool
}

func newPattern[T dtype.Element](input, want []T, factor T) *pattern {
	return &pattern{
		size:   dtype.Of[T]().Size(),
		input:  view[byte](slices.Repeat(input, 2)),
		want:   view[byte](slices.Repeat(want, 2)),
		factor: view[byte]([]T{factor}),
	}
}

// copyPattern has rank's input as its result too. It holds any bits at all,
// since a collective that only moves data must not alter one.
func copyPattern(size, rank int) *pattern {
	words := make([]uint64, 2*period)
	periods := view[byte](words)[:2*period*size]
	for i := range period {
		words[i] = random(rank, i)
	}
	copy(periods[period*size:], periods)
	return &pattern{size: size, input: periods, want: periods}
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
