//go:build linux && !purego

#include "textflag.h"

DATA ·startCode(SB)/8, $goccl_call_start(SB)
GLOBL ·startCode(SB), NOPTR, $8
DATA ·endCode(SB)/8, $goccl_call_end(SB)
GLOBL ·endCode(SB), NOPTR, $8

// func start(id uintptr, name *[32]byte, bytes, peer int)
TEXT ·start(SB), NOSPLIT|NOFRAME, $0-32
	MOVD id+0(FP), R0
	MOVD name+8(FP), R1
	MOVD bytes+16(FP), R2
	MOVD peer+24(FP), R3
	JMP  goccl_call_start(SB)

// func end(id uintptr, name *[32]byte, bytes, peer, failed int)
TEXT ·end(SB), NOSPLIT|NOFRAME, $0-40
	MOVD id+0(FP), R0
	MOVD name+8(FP), R1
	MOVD bytes+16(FP), R2
	MOVD peer+24(FP), R3
	MOVD failed+32(FP), R4
	JMP  goccl_call_end(SB)

TEXT goccl_call_start(SB), NOSPLIT|NOFRAME, $0
	WORD $0xd503201f // NOP
	RET

TEXT goccl_call_end(SB), NOSPLIT|NOFRAME, $0
	WORD $0xd503201f // NOP
	RET
