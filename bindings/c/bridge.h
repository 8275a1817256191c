/* What the C entry points and the Go code behind them share. It is not installed. */
#ifndef GOCCL_BRIDGE_H
#define GOCCL_BRIDGE_H

#include "collectives.h"
#include "goccl.h"
#include "python.h"

/* The forms of a send or a receive. */
enum { PLAIN, UP_TO, PROBE, SEND_RECV };

/* The ways in which a collective gives its blocks. */
enum {
	EQUAL_BLOCKS,
	V_VARIANT,       /* The lists of counts take the place of count, except for the one block of a call with a root. */
	SEPARATE_BLOCKS, /* send and recv are lists of addresses, and each has its list of counts. */
};

/* The arguments that only a receive or a probe has. */
typedef struct {
	int form;
	int peer, tag; /* Only SEND_RECV sets these. The other forms use root and tag in call_t, as its send does. */
	size_t count; /* The count in call_t is that of a send. */
	gocclEnvelope_t *from;
	gocclStatus_t *status;
} receive_t;

/*
 * The arguments of any call that moves data. Handles are integers, which Go must not take for pointers.
 * Keep it small: every call clears it, and for a larger struct gcc uses rep stos.
 */
typedef struct {
	int collective, dtype, op;
	int root, tag; /* root is the peer of a send or a receive. */
	int blocks;
	const void *send;
	void *recv;
	size_t count;
	const size_t *sendcounts, *recvcounts;
	const receive_t *receive; /* It is NULL unless the call receives or probes. */
	uintptr_t comm;
	uintptr_t *work;
} call_t;

/* The lowest number of an op that the program has made. It is above every op of the spec. */
enum { FIRST_MADE_OP = 256 };

/* A call of a group, with its own copy of what call.receive points to. */
typedef struct {
	call_t call;
	receive_t receive;
} unread_t;
enum { MOST_UNREAD = 64 };

/* A thread has a slot for each kind of string or table that it returns. Each holds a block from malloc. */
enum { KEPT_ERROR, KEPT_RANKS, KEPT_STRING, KEPT_PARAMETER, KEPT_KEYS, KEPT_SLOTS };

/* Only the thread itself reads and writes its state. */
typedef struct {
	void *kept[KEPT_SLOTS];
	int ranks;       /* how many KEPT_RANKS holds */
	int64_t depth;   /* how many groups are open */
	uintptr_t group; /* the handle of what Go has recorded for them, or 0 */
	/* The calls that C has recorded since then, which Go has yet to read. calls is NULL, or a block from malloc for MOST_UNREAD. */
	unread_t *calls;
	int unread;
	unsigned cell;   /* the one that the thread's next work tries first */
	int (*check)(void *);
	void *check_arg;
	int registered; /* The state will be freed when the thread ends. */
} thread_t;

/* A handle modulo HANDLE_KINDS is its kind. handle.go has the other kinds. */
enum { CELL_HANDLE = 7, HANDLE_KINDS };

/*
 * Most works have a cell, so that C can see whether one has succeeded, and destroy it, without entering Go. Such a work's
 * handle is (generation * WORK_CELLS + cell) * HANDLE_KINDS + CELL_HANDLE. A cell holds its latest handle, with a
 * state in place of the kind. All access is atomic; worktable.go has the rules.
 */
enum { WORK_CELLS = 256 };
enum { CELL_FREE, CELL_TAKEN, CELL_STARTED, CELL_SUCCEEDED };
extern uintptr_t work_cells[WORK_CELLS];

/* Runs the calling thread's interrupt check, if it has one. */
int interrupted(void);

/* Calls a gocclRedFunc_t. It and user are integers, which Go must not take for pointers. */
const char *apply_function(uintptr_t function, void *acc, const void *next, size_t count, uintptr_t user);

/* Undoes pythonCopyOnFork, if that was called for ptr. */
void end_copy_on_fork(void *ptr);

#endif
