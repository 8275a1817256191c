package asm

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// load returns one packed vector of step s. It reads no byte outside the step,
// and lanes outside it are zero.
func (l *loop) load(s step, m operand.Mem) value {
	if s.mask == nil && s.elements == 0 {
		return m
	}
	v := l.part(l.in.bytes())
	switch bytes := s.elements * l.in.size; {
	case s.mask != nil:
		bySize(l.in.size, l.VMOVDQU8_Z, l.VMOVDQU16_Z, l.VMOVDQU32_Z, l.VMOVDQU64_Z)(m, s.mask, v)
	case bytes == 16:
		l.VMOVUPS(m, view(v, bytes))
	case bytes == 8:
		l.VMOVQ(m, view(v, bytes))
	case bytes == 4:
		l.VMOVD(m, view(v, bytes))
	default:
		r := l.GP32()
		if bytes == 2 {
			l.MOVWLZX(m, r)
		} else {
			l.MOVBLZX(m, r)
		}
		l.VMOVD(r, view(v, bytes))
	}
	return v
}

// The size of a cache line, and how many bytes ahead of its loads a loop prefetches.
const (
	lineBytes     = 64
	prefetchAhead = 2048
)

// prefetch asks for the lines that a later round of step s will load from m. A
// prefetch cannot fault, so it may run past the buffer.
func (l *loop) prefetch(s step, m operand.Mem) {
	for at := 0; at < s.vectors*l.in.bytes(); at += lineBytes {
		l.PREFETCHT0(m.Offset(prefetchAhead + at))
	}
}

// prefetchIfAsked is prefetch for a block, under Args.Prefetch.
func (l *loop) prefetchIfAsked(s step, name string, sources ...operand.Mem) {
	if !s.streams {
		return
	}
	skip := s.name + "_" + name + "_fetched"
	l.CMPB(l.field("Prefetch"), operand.U8(0))
	l.JEQ(operand.LabelRef(skip))
	for _, m := range sources {
		l.prefetch(s, m)
	}
	l.label(skip)
}

// store writes the part of the packed vector v that belongs to step s.
func (l *loop) store(s step, v reg.Register, m operand.Mem) {
	bytes := l.out.bytes()
	if s.elements > 0 {
		bytes = s.elements * l.out.size
	}
	v = view(v, bytes)
	switch {
	case s.mask != nil:
		bySize(l.out.size, l.VMOVDQU8, l.VMOVDQU16, l.VMOVDQU32, l.VMOVDQU64)(v, s.mask, m)
	case bytes == 1:
		l.VPEXTRB(operand.U8(0), v, m)
	case bytes == 2:
		l.VPEXTRW(operand.U8(0), v, m)
	case bytes == 4:
		l.VMOVD(v, m)
	case bytes == 8:
		l.VMOVQ(v, m)
	default:
		l.VMOVUPS(v, m)
	}
}

// stream writes the packed vector v past the cache. m must be aligned to its size.
func (l *loop) stream(v reg.Register, m operand.Mem) {
	if l.out.bytes() > 8 {
		l.VMOVNTPS(v, m)
		return
	}
	r := l.GP64()
	l.VMOVQ(v, r)
	l.MOVNTIQ(r, m)
}
