//go:build linux && !purego

#include "textflag.h"

DATA ·startCode(SB)/8, $goccl_call_start(SB)
GLOBL ·startCode(SB), NOPTR, $8
DATA ·endCode(SB)/8, $goccl_call_end(SB)
GLOBL ·endCode(SB), NOPTR, $8

// func start(id uintptr, name *[32]byte, bytes, peer int)
TEXT ·start(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ id+0(FP), DI
	MOVQ name+8(FP), SI
	MOVQ bytes+16(FP), DX
	MOVQ peer+24(FP), CX
	JMP  goccl_call_start(SB)

// func end(id uintptr, name *[32]byte, bytes, peer, failed int)
TEXT ·end(SB), NOSPLIT|NOFRAME, $0-40
	MOVQ id+0(FP), DI
	MOVQ name+8(FP), SI
	MOVQ bytes+16(FP), DX
	MOVQ peer+24(FP), CX
	MOVQ failed+32(FP), R8
	JMP  goccl_call_end(SB)

TEXT goccl_call_start(SB), NOSPLIT|NOFRAME, $0
	BYTE $0x90 // NOP
	RET

TEXT goccl_call_end(SB), NOSPLIT|NOFRAME, $0
	BYTE $0x90 // NOP
	RET
