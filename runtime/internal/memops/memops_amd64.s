//go:build !purego

#include "go_asm.h"
#include "textflag.h"

TEXT ·storeRelease(SB), NOSPLIT, $0-12
	MOVQ word+0(FP), DI
	MOVL value+8(FP), AX
	MOVL AX, (DI)
	RET

TEXT ·Relax(SB), NOSPLIT, $0-0
	PAUSE
	RET

TEXT ·moveString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ bytes+16(FP), CX
	REP
	MOVSB
	RET

TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-16
	MOVQ lines+0(FP), DI
	MOVQ bytes+8(FP), CX
loop:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x0f // PREFETCHW (DI)
	ADDQ $const_Line, DI
	SUBQ $const_Line, CX
	JG   loop
	RET

TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ lines+0(FP), DI
	MOVQ bytes+8(FP), CX
loop:
	PREFETCHT0 (DI)
	ADDQ $const_Line, DI
	SUBQ $const_Line, CX
	JG   loop
	RET

// FUSED_COPY moves CX bytes, in whole lines and at least one, from BX to DI and from SI to BX.
#define FUSED_COPY(loop, STORE) \
loop:                        \
	PREFETCHT0 2048(BX)      \
	PREFETCHT0 2048(SI)      \
	MOVOU 0(BX), X0          \
	MOVOU 16(BX), X1         \
	MOVOU 32(BX), X2         \
	MOVOU 48(BX), X3         \
	MOVOU 0(SI), X4          \
	MOVOU 16(SI), X5         \
	MOVOU 32(SI), X6         \
	MOVOU 48(SI), X7         \
	STORE X0, 0(DI)          \
	STORE X1, 16(DI)         \
	STORE X2, 32(DI)         \
	STORE X3, 48(DI)         \
	MOVOU X4, 0(BX)          \
	MOVOU X5, 16(BX)         \
	MOVOU X6, 32(BX)         \
	MOVOU X7, 48(BX)         \
	ADDQ  $const_Line, BX    \
	ADDQ  $const_Line, SI    \
	ADDQ  $const_Line, DI    \
	SUBQ  $const_Line, CX    \
	JNZ   loop

TEXT ·fusedCopyLines(SB), NOSPLIT, $0-33
	MOVQ dst+0(FP), DI
	MOVQ message+8(FP), BX
	MOVQ src+16(FP), SI
	MOVQ bytes+24(FP), CX
	CMPB stream+32(FP), $0
	JNE  streaming
	FUSED_COPY(cached, MOVOU)
	RET
	FUSED_COPY(streaming, MOVNTO)
	SFENCE
	RET

TEXT ·streamLines(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ bytes+16(FP), CX
loop:
	PREFETCHT0 2048(SI)
	MOVOU  0(SI), X0
	MOVOU  16(SI), X1
	MOVOU  32(SI), X2
	MOVOU  48(SI), X3
	MOVNTO X0, 0(DI)
	MOVNTO X1, 16(DI)
	MOVNTO X2, 32(DI)
	MOVNTO X3, 48(DI)
	ADDQ   $const_Line, SI
	ADDQ   $const_Line, DI
	SUBQ   $const_Line, CX
	JNZ    loop
	SFENCE
	RET
