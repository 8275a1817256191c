//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// COPY_LINE copies one line's data from SI to DI.
#define COPY_LINE \
	MOVOU 0(SI), X0   \
	MOVOU 16(SI), X1  \
	MOVOU 32(SI), X2  \
	MOVQ  48(SI), R8  \
	MOVOU X0, 0(DI)   \
	MOVOU X1, 16(DI)  \
	MOVOU X2, 32(DI)  \
	MOVQ  R8, 48(DI)

// COPY_TAIL copies CX bytes, at least 1, from SI to DI. It leaves CX at 0.
#define COPY_TAIL \
by8:                        \
	CMPQ CX, $8             \
	JB   by1                \
	SUBQ $8, CX             \
	MOVQ (SI)(CX*1), R8     \
	MOVQ R8, (DI)(CX*1)     \
	JMP  by8                \
by1:                        \
	TESTQ CX, CX            \
	JZ   copied             \
	DECQ CX                 \
	MOVB (SI)(CX*1), R8     \
	MOVB R8, (DI)(CX*1)     \
	JMP  by1                \
copied:

TEXT ·publish(SB), NOSPLIT, $0-24
	MOVQ h+0(FP), DI
	MOVQ sig+8(FP), SI
	MOVQ flag+16(FP), DX
	MOVQ 0(SI), AX
	MOVQ 8(SI), BX
	MOVQ 16(SI), CX
	MOVQ AX, header_signature(DI)
	MOVQ BX, header_signature+8(DI)
	MOVQ CX, header_signature+16(DI)
	MOVQ DX, header_flag(DI)
	RET

TEXT ·pack(SB), NOSPLIT, $0-32
	MOVQ lines+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ bytes+16(FP), CX
	MOVQ flag+24(FP), AX

whole:
	CMPQ CX, $const_lineData
	JB   tail
	COPY_LINE
	MOVQ AX, line_flag(DI)
	ADDQ $const_lineData, SI
	ADDQ $const_Line, DI
	SUBQ $const_lineData, CX
	JMP  whole

tail:
	TESTQ CX, CX
	JZ    done
	COPY_TAIL
	MOVQ  AX, line_flag(DI)

done:
	RET

TEXT ·unpack(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ lines+8(FP), SI
	MOVQ bytes+16(FP), CX
	MOVQ flag+24(FP), AX
	MOVQ CX, DX

next:
	TESTQ CX, CX
	JZ    done
	CMPQ  AX, line_flag(SI)
	JNE   done
	CMPQ  CX, $const_lineData
	JB    tail
	COPY_LINE
	ADDQ  $const_Line, SI
	ADDQ  $const_lineData, DI
	SUBQ  $const_lineData, CX
	JMP   next

tail:
	COPY_TAIL

done:
	SUBQ CX, DX
	MOVQ DX, ret+32(FP)
	RET
