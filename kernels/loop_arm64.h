// These macros are the control flow of the generated NEON routines, which supply the loads, the
// arithmetic and the stores. A parameter called shift is the log2 of an element's size in bytes.

#define ARGS     R0
#define INDEX    R1  // the next element
#define LEFT     R2  // how many elements remain
#define SRCS     R3
#define SRCS_END R4
#define DSTS     R5
#define DSTS_END R6
#define SLOT     R7  // the next entry of Srcs or Dsts
#define PTR      R8  // the address of element INDEX in the current buffer
#define PIECE    R9  // how many elements the tail takes at once
#define N        R10 // a number that is soon used

// Only the pair loop uses these.
#define SRC0 R11
#define SRC1 R12
#define DST0 R13
#define DST1 R14

#define FACTOR R15 // only for LOAD_FACTOR

// ENTER loads the arguments of the type routine.
#define ENTER \
	MOVD a+0(FP), ARGS \
	MOVD from+8(FP), INDEX \
	MOVD to+16(FP), LEFT \
	SUB  INDEX, LEFT \
	LDP  Args_Srcs(ARGS), (SRCS, N) \
	ADD  N<<3, SRCS, SRCS_END \
	LDP  Args_Dsts(ARGS), (DSTS, N) \
	ADD  N<<3, DSTS, DSTS_END

// These three leave a number in N. The last two follow the methods weight and divisor of Args.
#define SOURCE_COUNT \
	MOVD (Args_Srcs+8)(ARGS), N

#define WEIGHT \
	MOVD  Args_Weight(ARGS), N \
	CMP   $0, N \
	CSINC GT, N, ZR, N

#define DIVISOR \
	SOURCE_COUNT \
	MOVD Args_Divisor(ARGS), PTR \
	CMP  $0, PTR \
	CSEL GT, PTR, N, N

#define JUMP_IF_FEWER(elements, label) \
	CMP elements, LEFT \
	BLT label

// REPEAT moves past the elements, and jumps to loop if as many remain.
#define REPEAT(elements, loop) \
	ADD elements, INDEX \
	SUB elements, LEFT \
	CMP elements, LEFT \
	BGE loop

#define ADDRESS(shift, buffer) \
	ADD INDEX<<shift, buffer, PTR

#define NEXT_BUFFER(shift) \
	MOVD.P 8(SLOT), PTR \
	ADDRESS(shift, PTR)

#define FIRST_SOURCE(shift) \
	MOVD SRCS, SLOT \
	NEXT_BUFFER(shift)

// The code between these two runs once for each source after the first.
#define EACH_SOURCE(shift, loop, end) \
	CMP SRCS_END, SLOT \
	BHS end \
loop: \
	NEXT_BUFFER(shift)

#define END_SOURCE(loop, end) \
	CMP SRCS_END, SLOT \
	BLO loop \
end:

// LOAD_FACTOR fills v with the current source's entry of Factors. SLOT is already past that source.
#define LOAD_FACTOR(v) \
	MOVD  Args_Factors(ARGS), FACTOR \
	SUB   SRCS, SLOT, N \
	ADD   N>>1, FACTOR \
	SUB   $4, FACTOR \
	VLD1R (FACTOR), [v.S4]

// The code between these two runs once for each destination.
#define EACH_DESTINATION(shift, loop) \
	MOVD DSTS, SLOT \
loop: \
	NEXT_BUFFER(shift)

#define END_DESTINATION(loop) \
	CMP DSTS_END, SLOT \
	BLO loop

// LOAD_PAIR jumps to other unless there are two sources and at most two destinations.
// It leaves the number of destinations in N.
#define LOAD_PAIR(other) \
	SOURCE_COUNT \
	CMP  $2, N \
	BNE  other \
	MOVD (Args_Dsts+8)(ARGS), N \
	CMP  $2, N \
	BGT  other \
	LDP  (SRCS), (SRC0, SRC1) \
	MOVD (DSTS), DST0 \
	MOVD -8(DSTS_END), DST1

#define JUMP_IF_ONE_DESTINATION(label) \
	TBNZ $0, N, label

// The code between these two runs until no element remains, and then the routine returns.
// Each time, PIECE is the largest power of two that exceeds neither lanes nor LEFT.
#define EACH_PIECE(lanes) \
	MOVD $(2*lanes), PIECE \
halve: \
	JUMP_IF_FEWER($1, done) \
	LSR  $1, PIECE \
	JUMP_IF_FEWER(PIECE, halve) \
piece:

#define END_PIECE \
	REPEAT(PIECE, piece) \
	B halve \
done: \
	RET

// These two access exactly PIECE elements at PTR. The parameters f and v name the same register.
// After a load, its other lanes may hold anything.
#define LOAD_PIECE(shift, f, v) \
	LSL $shift, PIECE, N \
	TBZ $4, N, 3(PC); FMOVQ (PTR), f; B 11(PC) \
	TBZ $3, N, 3(PC); FMOVD (PTR), f; B 8(PC) \
	TBZ $2, N, 3(PC); FMOVS (PTR), f; B 5(PC) \
	TBZ $1, N, 3(PC); VLD1 (PTR), v.H[0]; B 2(PC) \
	VLD1 (PTR), v.B[0]

#define STORE_PIECE(shift, f, v) \
	LSL $shift, PIECE, N \
	TBZ $4, N, 3(PC); FMOVQ f, (PTR); B 11(PC) \
	TBZ $3, N, 3(PC); FMOVD f, (PTR); B 8(PC) \
	TBZ $2, N, 3(PC); FMOVS f, (PTR); B 5(PC) \
	TBZ $1, N, 3(PC); VST1 v.H[0], (PTR); B 2(PC) \
	VST1 v.B[0], (PTR)
