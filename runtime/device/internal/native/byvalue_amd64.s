#include "textflag.h"

GLOBL ·trampolineAddress(SB), RODATA, $8
DATA ·trampolineAddress(SB)/8, $trampoline<>(SB)

// trampoline runs on a C stack, by the System V convention. It leaves DI, SI and DX
// for the function in CX, and copies R9 words, at least one, from R8 to the stack.
TEXT trampoline<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ BP
	MOVQ  SP, BP
	MOVQ  R9, AX
	SHLQ  $3, AX
	SUBQ  AX, SP
	ANDQ  $-16, SP

copy:
	MOVQ -8(R8)(R9*8), AX
	MOVQ AX, -8(SP)(R9*8)
	DECQ R9
	JNZ  copy

	CALL CX
	MOVQ BP, SP
	POPQ BP
	RET
