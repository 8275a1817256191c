#include "textflag.h"

GLOBL ·relayAddress(SB), RODATA, $8
DATA ·relayAddress(SB)/8, $relay<>(SB)

// relay runs on a C stack, by the System V convention. It leaves DI, SI and DX
// for the function in CX, and copies R9 words, at least one, from R8.
TEXT relay<>(SB), NOSPLIT|NOFRAME, $0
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
