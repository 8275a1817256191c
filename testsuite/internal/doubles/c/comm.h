/* A communicator, inside libdouble.so. */
#include <stdatomic.h>

#include "core.h"

enum { PIPE_BYTES = 1 << 16 };

struct pipe {
	_Atomic uint64_t written, read;
	char bytes[PIPE_BYTES];
};

/* The file that all ranks map. It has no lock, so a rank may die or stop anywhere. */
struct shared {
	_Atomic uint32_t doorbell, arrived, ending;
	struct {
		_Atomic int size; /* 0 while the place is free */
		int device;
		char host[64];
	} ranks[MAX_RANKS];
	struct pipe pipes[]; /* by sender, receiver, and collective or not */
};

/* Communicators are never freed, so that a stale handle stays recognizable. */
struct comm {
	struct comm *next;
	const struct vendor *vendor;
	struct shared *shared;
	int n, rank, device;
	const char *_Atomic ended; /* how, once it has */
	_Atomic bool aborted;
	_Atomic int async_error;
	_Atomic uint64_t launched, finished; /* launches run one at a time, on whatever streams */
};

/* A step is a checked call, with the core's numbers and addresses that the host can touch. */
struct step {
	struct call call;
	struct stream *stream;
};

/* comm_check is fatal unless c is live, and on this thread's device. */
void comm_check(const struct vendor *, struct comm *c, const char *what);
/* comm_refuse notes the text for double_last_error, and returns code. */
int comm_refuse(int code, const char *text);
/* comm_wake wakes the waiters of all ranks. comm_sleep waits unless comm_wake has been called since doorbell was read. */
void comm_wake(struct comm *);
void comm_sleep(struct comm *, uint32_t doorbell);
#define AWAIT(c, condition) for (uint32_t doorbell; doorbell = (c)->shared->doorbell, !(condition);) comm_sleep(c, doorbell)

/* comm_run makes the collectives in order, and the sends and receives beside them. Only an abort ends it early. */
void comm_run(struct comm *, const struct step *, int count);
